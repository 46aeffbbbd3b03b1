import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("kdet", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("kdet")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that KDET_DATA names."""
    folder = os.environ.get("KDET_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KDET_DATA does not name the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def peer():
    """Runs a script in the environment that has torchvision and timm."""
    python = Path(os.environ.get("KDET_PEER", Path(__file__).parents[1] / ".venv-peer/bin/python"))
    if not python.exists():
        pytest.skip("The peer environment is missing; make test-peer creates it")
    return lambda script, *arguments: subprocess.run([python, script, *arguments], check=True)
