import copy
import logging
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ.pop("MLFLOW_TRACKING_URI", None)  # tests never log to a developer's own server
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import onnxruntime themselves


@pytest.fixture(scope="session")
def real_data():
    """A folder that holds the real data that docs/contributing/development.md describes."""
    if not os.environ.get("GRAE_TEST_DATA"):
        pytest.skip("set GRAE_TEST_DATA to run the tests on real data")
    return Path(os.environ["GRAE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def mini(tmp_path_factory):
    from grae3dmot.simulation.mini import write_mini

    folder = tmp_path_factory.mktemp("mini")
    write_mini(folder, seed=0)
    return folder


@pytest.fixture
def grae(monkeypatch, capsys):
    """Runs the command in this process. Returns its output; on failure raises with its message."""
    from support import CommandFailed

    from grae3dmot.cli.main import main

    for name in ("handlers", "propagate", "level"):  # the command sets these
        log = logging.getLogger("grae3dmot")
        monkeypatch.setattr(log, name, copy.copy(getattr(log, name)))

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["grae", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        if stop.value.code:
            raise CommandFailed(f"{stop.value.code} {capsys.readouterr().err}")
        return capsys.readouterr().out

    return run


@pytest.fixture
def said(grae):
    """The messages that commands log."""
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("grae3dmot").addHandler(handler)
    return lines


def pytest_collection_modifyitems(items):
    """The long pipeline tests go first, so that the others fill the time beside them."""
    items.sort(key=lambda item: item.path.parent.name != "experiments")
