"""On PYTHONPATH, this makes each DVC stage list the files that it imports and opens."""

import atexit
import json
import os
import sys
from pathlib import Path

opened = set()


def audit(event, arguments):
    is_path = event == "open" and isinstance(arguments[0], str | os.PathLike)
    if is_path and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        opened.add(os.fspath(arguments[0]))


def safe_open(path, *arguments, **keywords):
    """Compiled code opens files without an audit event."""
    opened.add(os.fspath(path))
    return unseen_open(path, *arguments, **keywords)


def report():
    modules = (module for name, module in sys.modules.items() if name.startswith("grae3dmot"))
    files = sorted(opened | {module.__file__ for module in modules})
    Path(os.environ["AUDIT_FOLDER"], os.environ["DVC_STAGE"]).write_text(json.dumps(files))


if "DVC_STAGE" in os.environ and "stage" in sys.orig_argv:
    import safetensors

    unseen_open, safetensors.safe_open = safetensors.safe_open, safe_open
    sys.addaudithook(audit)
    atexit.register(report)
