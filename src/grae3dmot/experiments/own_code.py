"""Making a stage run the code that DVC watches, whichever copy of the package is installed."""

import os
import sys
from pathlib import Path

from grae3dmot.experiments.folders import project_folder

_THIS_FILE = Path(__file__).resolve()


def enter_project() -> None:
    """Under DVC, start this command again on the `src` beside dvc.yaml if it runs on another.

    A queued experiment has its own copy of the project, with the user's associators in it too.
    """
    here, project = Path.cwd().resolve(), project_folder()
    source, given = here / "src", os.environ.get("PYTHONPATH", "").split(os.pathsep)
    is_other = (source / "grae3dmot").is_dir() and source.resolve() not in _THIS_FILE.parents
    if "DVC_STAGE" in os.environ and is_other and given[0] != str(source):
        folders = [Path(entry).resolve() for entry in given if entry]
        copies = [here / f.relative_to(project) for f in folders if f.is_relative_to(project)]
        path = os.pathsep.join(map(str, [source, *copies, *folders]))
        command = [sys.executable, "-m", "grae3dmot", *sys.argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": path})
    if str(here) not in sys.path:
        sys.path.insert(0, str(here))
