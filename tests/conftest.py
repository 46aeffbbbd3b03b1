import os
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
