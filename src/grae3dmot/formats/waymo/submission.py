"""Packing tracks for Waymo's leaderboard."""

import tarfile
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FileKind, claim
from grae3dmot.formats import format_of
from grae3dmot.formats.waymo import WaymoFormat
from grae3dmot.formats.waymo.objects import write_submission


def _is_submission(path: Path) -> bool:
    """An archive that `tar` made of such files would record when they were written."""
    try:
        with tarfile.open(path, "r|gz") as archive:
            first = archive.next()
    except (tarfile.TarError, EOFError):
        return False
    return first is not None and (first.name, first.mtime) == ("submission/part0", 0)


_SUBMISSION = FileKind("a submission (.tar.gz)", (".gz", ".tgz", ""), _is_submission)


def pack(tracks: Path, path: Path, force: bool, **about: Any) -> None:
    """Write the archive. `about` holds the fields of Waymo's `Submission` that name the entry."""
    if not isinstance(format_of(tracks, None), WaymoFormat):
        raise GraeError(f"{tracks}: only Waymo's tracks (.bin) need packing")
    with claim(path, _SUBMISSION, reads=[tracks], force=force).writing() as place:
        write_submission(tracks, place, **about)
