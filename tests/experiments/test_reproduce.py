"""Going on after DVC was killed, on a project of one tiny stage."""

import json
import os
import subprocess
import sys

import pytest

module = pytest.importorskip("grae3dmot.experiments.reproduce", reason="needs the pipeline extra")
DVC = sys.executable, "-m", "dvc", "repro"
# The first run kills DVC while it holds the stage's files.
STAGES = """
stages:
  one:
    cmd: if mkdir killed; then kill -9 $PPID; else touch b; fi
    deps: [a]
    outs: [b]
"""


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    (tmp_path / ".dvc/tmp").mkdir(parents=True)
    (tmp_path / ".dvc/config").write_text(
        "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n"
    )
    (tmp_path / "dvc.yaml").write_text(STAGES)
    (tmp_path / "a").touch()
    return tmp_path / ".dvc/tmp/rwlock"


def test_a_killed_run_that_nobody_has_reaped_does_not_block_the_next(lock, tmp_path):
    with subprocess.Popen(DVC) as killed:
        os.waitid(os.P_PID, killed.pid, os.WEXITED | os.WNOWAIT)
        assert "is busy" in subprocess.run(DVC, capture_output=True, text=True).stderr
        module.reproduce(tmp_path)
    assert (tmp_path / "b").exists()


def test_a_living_process_keeps_its_locks_unless_its_id_was_anothers(lock):
    holder = {"pid": os.getpid(), "cmd": "dvc repro"}
    held = {"write": {"b": holder}, "read": {"a": [holder]}}
    lock.write_text(json.dumps(held))
    module.release_dead_locks()
    assert json.loads(lock.read_text()) == held
    os.utime(lock, (0, 0))  # before this process started
    module.release_dead_locks()
    assert json.loads(lock.read_text()) == {"write": {}, "read": {"a": []}}


def test_a_cut_lock_is_released(lock):
    lock.write_text('{"write": {"b')
    module.release_dead_locks()
    assert json.loads(lock.read_text()) == {"write": {}, "read": {}}
