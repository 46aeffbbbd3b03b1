import contextlib
import io
import json
from dataclasses import dataclass

import pytest

from kdet.cli import main
from tests.cli.sets import CLASSES, write_voc


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def _kdet(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    return Outcome(ended.value.code, out.getvalue(), err.getvalue())


@pytest.fixture(autouse=True)
def no_forced_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "KDET_VERBOSE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def kdet():
    """Runs the command in this process."""
    return _kdet


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data") / "[bold]shapes", train=4, val=2, test=3)


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The one real run that these tests share: its folder, and what the command printed."""
    from tests.helpers import tiny_model

    folder = tmp_path_factory.mktemp("training")
    start, run = folder / "start.keras", folder / "[red]run"
    tiny_model(classes=CLASSES).save(start)
    outcome = _kdet("train", data, "--out", run, "--preset", start, "--epochs", 2, "--json")
    assert outcome.status == 0, outcome.err
    return run, outcome


@pytest.fixture(scope="session")
def run(trained):
    return trained[0]
