"""Running `dvc repro`, also after an earlier run was killed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
from dvc.lock import make_lock

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import to_json, write_text
from grae3dmot.experiments.folders import project_folder

_START_ERROR_S = 2.0  # Linux gives the time of boot, and so a process's start, in whole seconds


def reproduce(folder: Path, *arguments: str) -> None:
    """Run `dvc repro` with these arguments on the DVC project in `folder`."""
    release_dead_locks(folder)
    # The stages call `grae`, and log to this project's MLflow store.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "DVC_ROOT": str(project_folder())}
    command = [sys.executable, "-m", "dvc", "repro", *arguments]
    if subprocess.run(command, cwd=folder, env=env, check=False).returncode:
        raise GraeError("a stage failed; run the same command again to go on from there")


def release_dead_locks(folder: Path = Path()) -> None:
    """Release what killed processes hold in the DVC project in `folder`.

    DVC asks only whether the holder's process id exists. In a container it may: without an init
    nobody reaps the dead process, and after a restart the same ids are given out again.
    """
    if not (path := folder / ".dvc/tmp/rwlock").exists():
        return
    with make_lock(f"{path}.lock", wait=True):
        written_s = path.stat().st_mtime
        try:
            locks = json.loads(path.read_bytes())
        except ValueError:  # DVC was killed as it wrote the file
            locks = {}
        writers, readers = (locks.get(mode, {}).items() for mode in ("write", "read"))
        held = {
            "write": {file: one for file, one in writers if _runs(one["pid"], written_s)},
            "read": {
                file: [one for one in several if _runs(one["pid"], written_s)]
                for file, several in readers
            },
        }
        write_text(path, to_json(held))


def _runs(pid: int, since_s: float) -> bool:
    """Say whether this process is alive, and had started by the Unix time `since_s`."""
    try:
        process = psutil.Process(pid)
        is_older = process.create_time() < since_s + _START_ERROR_S
        return is_older and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)
