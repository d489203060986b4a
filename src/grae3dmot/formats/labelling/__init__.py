"""What the formats of labelling tools share: keyframes, and frames that lack a time or a pose."""

from collections.abc import Set
from typing import ClassVar

from grae3dmot.formats.interface import BOX_OPTIONS
from grae3dmot.formats.table import TableFormat

OPTIONS = BOX_OPTIONS | {"poses", "frame_rate"}


def heeded(options: set[str]) -> dict[str, set[str]]:
    """Return `Format.heeds` for a stand-in for tables, whose reader takes these options."""
    return {
        "detections": options | {"score_scale"},
        "tracks": options,
        "labels": options | {"labels", "unlabelled_frames"},
    }


class LabellingFormat(TableFormat):
    """Files that are read as tables are, and whose poses may come from another file."""

    lacks: ClassVar[Set[str]] = {"flags", "sensors"}
    instead: ClassVar = {}
