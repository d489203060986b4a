"""A package for each format, and the way from a name or a file to its `Format`."""

import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.interface import Format

# Each is imported when it is first asked for, and files are offered to them in this order.
_BUILT_IN = {
    # These four look into a file, and so come before the others that have their endings.
    "argoverse": "grae3dmot.formats.argoverse:ArgoverseFormat",
    "openlabel": "grae3dmot.formats.openlabel:OpenLabelFormat",
    "mmdetection3d": "grae3dmot.formats.detectors:MMDetection3DFormat",
    "openpcdet": "grae3dmot.formats.detectors:OpenPCDetFormat",
    "table": "grae3dmot.formats.table:TableFormat",
    "nuscenes": "grae3dmot.formats.nuscenes:NuScenesFormat",
    "waymo": "grae3dmot.formats.waymo:WaymoFormat",
    "kitti": "grae3dmot.formats.kitti:KittiFormat",
    "ros": "grae3dmot.formats.ros:BagFormat",
    "cvat": "grae3dmot.formats.cvat:CvatFormat",
    "nuscenes-annotations": "grae3dmot.formats.nuscenes:AnnotationsFormat",
}


def checked_name(name: str) -> str:
    """Return the name of a built-in format or a `package.module:Class`, and import nothing."""
    if name not in _BUILT_IN and not re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", name):
        raise GraeError(
            f"unknown data set '{name}'; choose {listing(_BUILT_IN, 20)} or a package.module:Class"
        )
    return name


def load_format(name: str) -> Format:
    """Return the format that `--dataset`, or `format` in params.yaml, names."""
    try:
        found = pkgutil.resolve_name(_BUILT_IN.get(checked_name(name), name))
    except (ImportError, AttributeError) as error:
        raise GraeError(f"format '{name}': {error}; is its folder on PYTHONPATH?") from None
    if not (isinstance(found, type) and issubclass(found, Format)):
        raise GraeError(f"format '{name}' is not a subclass of grae3dmot.Format")
    if found.__abstractmethods__:
        raise GraeError(f"format '{name}' lacks {listing(sorted(found.__abstractmethods__))}")
    return found(name)


def built_in() -> Iterator[Format]:
    """Yield the package's own formats, importing each only as its turn comes."""
    return map(load_format, _BUILT_IN)


def format_at(path: Path, has_root: bool = False) -> Format | None:
    """Return the built-in format that `path` has the looks of. A plain folder has none."""
    candidates = (one for one in built_in() if not (has_root and one.yields_to_root))
    return next((one for one in candidates if one.holds(path)), None)


def target_of(output: Path, to: str | None, own: Format) -> Format:
    """Return the format to write: the one named `to`, or that of the ending, or the input's `own`.

    An ending that several formats have is the input's if it can be, and else the first one's,
    where those that stand in for tables come last.
    """
    if to is not None:
        if not (named := load_format(to)).written_suffixes:
            raise GraeError(f"--to {to}: that format is only read")
        return named
    ending = "" if output.is_dir() else output.suffix.lower()
    if ending and ending not in own.written_suffixes:
        writers = (one for one in built_in() if ending in one.written_suffixes)
        own = min(writers, key=lambda one: one != one.scored_as, default=own)
    return own if own.written_suffixes else load_format("table")


def format_of(path: Path, name: str | None, has_root: bool = False) -> Format:
    """Return the format that was named, or else that of the input at `path`, which must exist."""
    named = None if name is None else load_format(name)
    if not path.exists():
        raise GraeError(f"{path}: no such file or folder")
    of_folders = (one for one in built_in() if path.is_dir() and "" in one.suffixes)
    if not (found := named or format_at(path, has_root) or next(of_folders, None)):
        raise GraeError(f"{path}: its name doesn't tell its format; give --dataset")
    return found
