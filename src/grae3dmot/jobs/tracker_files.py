"""The files that a tracker's name stands for, so that DVC can watch them."""

import sys
from pathlib import Path

from grae3dmot.core.shipped import SHIPPED


def files_of(tracker: str) -> dict[str, Path]:
    """Its weights, or the code of a `package.module:Class`, by names that hold on any machine."""
    if tracker in SHIPPED or Path(tracker).is_file():
        return {"weights": SHIPPED.get(tracker, Path(tracker))}
    module, is_a_class, _ = tracker.partition(":")
    top = module.partition(".")[0]
    for folder in map(Path, ("", *sys.path)) if is_a_class and top != "grae3dmot" else ():
        stem = folder.joinpath(*module.split("."))
        if stem.with_suffix(".py").is_file() or (stem / "__init__.py").is_file():
            code = [*folder.glob(f"{top}.py"), *sorted(folder.glob(f"{top}/**/*.py"))]
            return {file.relative_to(folder).as_posix(): file for file in code}
    return {}
