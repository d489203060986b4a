"""Our names for a table's columns, and what else people call them."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from grae3dmot.core.errors import GraeError
from grae3dmot.core.names import fold

PLACE, SIZE = ("x", "y", "z"), ("length", "width", "height")
BOX = (*PLACE, *SIZE, "yaw")
QUATERNION = ("qw", "qx", "qy", "qz")
VELOCITY = ("vx", "vy", "vz")
EGO_PLACE = ("ego_x", "ego_y", "ego_z")
EGO_QUATERNION = ("ego_qw", "ego_qx", "ego_qy", "ego_qz")
EGO = (*EGO_PLACE, "ego_yaw", *EGO_QUATERNION)
TIME = ("frame", "timestamp")
NUMERIC = (*TIME, "score", *BOX, *QUATERNION, *VELOCITY, *EGO)
KNOWN = ("sequence", "sensor", "frame_name", "track_id", "locked", "class", *NUMERIC)
OTHER = "other"  # as OURS in --column: one of the user's own, whatever its name

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
RADIANS = {"rad": 1.0, "deg": math.pi / 180}
_UNITS = {
    "timestamp": SECONDS,
    **dict.fromkeys((*PLACE, *SIZE, *VELOCITY, *EGO_PLACE), METRES),
    **dict.fromkeys(("yaw", "ego_yaw"), RADIANS),
}

# The usual names, and then vaguer ones that count only where a file has nothing better.
_ALIASES = {
    "sequence": (
        "scene scene_name scene_id sequence_name sequence_id seq_id segment_name context_name",
        "log_id scene_token scenario scenario_id drive drive_id",
        "seq",
    ),
    "sensor": ("sensor_name", "sensor_id"),
    "timestamp": ("time time_stamp stamp datetime date_time", "t ts"),
    "frame": ("frame_number", "frame_index", "frame_idx", "frame_no", "frame_id"),
    "track_id": ("track_uuid tracking_id object_id instance_id instance_token", "track", "id"),
    "class": (
        "class_name category_name label_name detection_name tracking_name",
        "label category",
        "type class_id category_id cls name",
    ),
    "score": ("confidence conf detection_score tracking_score", "probability prob"),
    **{axis: (f"t{axis} c{axis} center_{axis} centre_{axis} pos_{axis}",) for axis in PLACE},
    "length": ("l", "dx size_x"),
    "width": ("w", "dy size_y"),
    "height": ("h", "dz size_z"),
    "yaw": ("heading", "theta"),
    **{name: (f"velocity_{name[1]} vel_{name[1]}",) for name in VELOCITY},
    "ego_yaw": ("ego_heading",),
}
_NAMES = {name: (name, 0) for name in KNOWN} | {
    alias: (name, rank)
    for name, ranks in _ALIASES.items()
    for rank, aliases in enumerate(ranks, 1)
    for alias in aliases.split()
}


class Column(NamedTuple):
    """What a name in a header stands for."""

    ours: str
    unit: str | None  # where the name ends with one, as `timestamp_ns` does
    rank: float  # the lowest wins; below 0 is the user's own word


def key(name: str) -> str:
    """A name without its letter case and punctuation: `X (m)` is `x_m`."""
    return re.sub(r"[\s_\-#()\[\]/]+", "_", fold(name)).strip("_")


def meaning(name: str, renamed: Mapping[str, str]) -> Column | None:
    """Return what a name in a header stands for, if anything; `renamed` is from `renaming`."""
    own = key(name)
    if own not in renamed:
        return _usual(own)
    column = _usual(key(renamed[own]))
    if column is None:
        return None
    unit = column.unit or _stem_and_unit(own)[1]
    return Column(column.ours, unit if unit in _UNITS.get(column.ours, ()) else None, -1)


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """Check the pairs of --column, and return them by the `key` of the user's name."""
    for theirs, ours in columns.items():
        if key(ours) != OTHER and _usual(key(ours)) is None:
            raise GraeError(
                f"--column {theirs}={ours}: write your name first, and then one of "
                f"{', '.join(KNOWN)} or {OTHER}"
            )
    return {key(theirs): ours for theirs, ours in columns.items()}


def identify(header: list[str], renamed: Mapping[str, str]) -> dict[str, list[tuple[str, Column]]]:
    """For each name of ours, the columns that fit it best. More than one is a tie."""
    found: dict[str, list[tuple[str, Column]]] = {}
    for name in header:
        if column := meaning(name, renamed):
            found.setdefault(column.ours, []).append((name, column))
    return {
        ours: [fit for fit in fits if fit[1].rank == min(column.rank for _, column in fits)]
        for ours, fits in found.items()
    }


def _usual(name: str) -> Column | None:
    if name in _NAMES:
        return Column(_NAMES[name][0], None, _NAMES[name][1])
    stem, unit = _stem_and_unit(name)
    ours, rank = _NAMES.get(stem, ("", 0))
    return Column(ours, unit, rank + 0.5) if unit in _UNITS.get(ours, ()) else None


def _stem_and_unit(name: str) -> tuple[str, str]:
    stem, _, unit = re.sub(r"_(m_s|mps)$", "_m", name).rpartition("_")
    spelled = {"μs": "us", "micros": "us", "sec": "s", "degrees": "deg", "°": "deg"}
    return (stem, spelled.get(unit, unit)) if stem else (name, "")
