from pathlib import Path

import pytest

from kdet.errors import KdetError
from kdet.weights.state_dict import read_state_dict
from tests.weights.pth_files import READABLE, assert_as_torch_read_it

pytestmark = pytest.mark.peer


@pytest.fixture(scope="module")
def written(peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    peer(Path(__file__).parents[1] / "peer/scripts/write_pth_samples.py", folder, "--programs")
    return folder


@pytest.mark.parametrize("name", READABLE)
def test_reads_what_the_installed_torch_writes(written, name):
    assert_as_torch_read_it(read_state_dict(written / name), written / name)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("script.pt", "TorchScript"), ("module_zip.pth", "refused"), ("module_older.pth", "refused")],
)
def test_refuses_programs(written, name, cause):
    with pytest.raises(KdetError, match=cause):
        read_state_dict(written / name)
