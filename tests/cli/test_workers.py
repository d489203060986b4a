"""Real worker processes and a real Dask cluster on 127.0.0.1, some of them killed."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from drives import NAMES, outputs, wait_for, write_associator, write_drives, write_trap
from support import REPOSITORY, CommandFailed

from grae3dmot.core.io.fingerprints import installation
from grae3dmot.core.io.receipts import receipt_of
from grae3dmot.core.shipped import SHIPPED

TRAPPED = "--model", "drives:Trapped"
EVALUATE = "evaluate", "out/**/[ab].*", "--labels", "labels", "--json"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, grae):
    """alone/ is what one process makes of drives/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRAP", str(tmp_path / "trap"))
    monkeypatch.setenv("PYTHONPATH", f"{REPOSITORY / 'src'}{os.pathsep}{REPOSITORY / 'tests'}")
    write_drives()
    write_trap("drives/trap.csv")
    grae("track", "drives", "-o", "alone", *TRAPPED)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(*arguments, **options):
            # A shell's background job ignores Ctrl-C, and so would its children.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            process = psutil.Popen([sys.executable, "-m", *map(str, arguments)], **options)
            stack.callback(process.wait)
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        yield started


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_file_that_kills_its_worker_is_named_and_the_others_finish(grae):
    Path("trap").write_text("die")
    with pytest.raises(CommandFailed, match=r"(?s)tracks for drives/trap.csv .*a worker died"):
        grae("track", "drives", "-o", "out", "--jobs", 2, *TRAPPED)
    assert outputs("out") == {name: outputs("alone")[name] for name in NAMES}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_run_leaves_no_worker_and_repeats_only_unfinished_work(grae, start, how):
    Path("trap").write_text("wait")
    command = "track", "drives", "-o", "out", *TRAPPED
    run = start("grae3dmot", *command, "--jobs", 2, start_new_session=True, stderr=subprocess.PIPE)
    wait_for(lambda: all(getattr(receipt_of(Path("out", name)), "made_from", "") for name in NAMES))
    wait_for(lambda: not Path("trap").exists())
    workers = run.children()
    (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
    assert b"Traceback" not in run.communicate()[1] and run.returncode and len(workers) >= 2
    wait_for(lambda: all(map(is_gone, workers)))
    finished = [Path("out", name).stat().st_ino for name in NAMES]
    grae(*command)
    assert outputs("out") == outputs("alone")
    assert [Path("out", name).stat().st_ino for name in NAMES] == finished


def test_a_cluster_that_loses_a_worker_gives_what_one_process_does(grae, start, monkeypatch):
    pytest.importorskip("distributed")
    Path("elsewhere").mkdir()
    monkeypatch.syspath_prepend(code := Path("elsewhere").absolute())
    monkeypatch.setenv("PYTHONPATH", str(code), os.pathsep)
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    local += "--scheduler-file", "s.json"
    scheduler = start("dask", "scheduler", "--port", 0, *local, cwd="elsewhere")
    workers = [
        start("dask", "worker", "--nthreads", 1, "--no-nanny", *local, cwd="elsewhere")
        for _ in range(2)
    ]
    wait_for(lambda: all(len(w.net_connections()) > 2 for w in workers))
    cluster = "--scheduler", json.loads(Path("elsewhere/s.json").read_text())["address"]
    ports = [c for process in (scheduler, *workers) for c in process.net_connections()]
    assert {port.laddr.ip for port in ports} == {"127.0.0.1"}

    Path("trap").write_text("die once")
    grae("track", "drives", "-o", "out", *TRAPPED, *cluster)
    assert outputs("out") == outputs("alone")
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert grae(*EVALUATE, *cluster) == grae(*EVALUATE)
    Path("weights").symlink_to(SHIPPED["default"])  # the workers are in another folder
    for name, where in (("there.csv", cluster), ("here.csv", ())):
        grae("track", "boxes.csv", "-o", name, "--model", "weights", *where)
    assert Path("there.csv").read_bytes() == Path("here.csv").read_bytes()

    edited = "track", "drives", "-o", "edited", "--model", "edited:Edited", *cluster
    for name in [name for name in sys.modules if name.startswith("edited")]:
        monkeypatch.delitem(sys.modules, name)  # another test's, from another folder
    write_associator(code, "1")
    grae(*edited)
    write_associator(code, "1 / 0")
    with pytest.raises(CommandFailed, match="ZeroDivisionError"):
        grae(*edited)

    # This path leads each process to its own working directory, as if no disk were shared.
    if Path("/proc/self/cwd").exists():
        with pytest.raises(CommandFailed, match="every machine must see the inputs and the output"):
            grae("track", "drives", "-o", "/proc/self/cwd/unshared", *TRAPPED, *cluster)
        with pytest.raises(CommandFailed, match="finds it missing or changed"):
            grae("track", "drives", "-o", "out", "--model", "/proc/self/cwd/weights", *cluster)
    monkeypatch.setitem(installation(), "numpy", "0.1")
    with pytest.raises(CommandFailed, match=r"has numpy \S+, and not 0.1"):
        grae("track", "drives", "-o", "out", *TRAPPED, *cluster)


def test_an_address_without_a_scheduler_is_refused(grae, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("grae3dmot.jobs.workers.cluster._PATIENCE_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(CommandFailed, match="found no Dask scheduler there"):
            grae("track", "drives", "-o", "out", "--scheduler", "{}:{}".format(*deaf.getsockname()))
    with pytest.raises(CommandFailed, match="is empty"):
        grae("track", "drives", "-o", "out", "--scheduler", "")
    assert not Path("out").exists()
