"""The terms that weights carry over from their training data and their starting weights."""

import re
from collections.abc import Iterable
from typing import Literal

Terms = Literal["free", "unknown", "non-commercial"]

# From the mildest to the strictest.
LICENCES: dict[Terms, str] = {
    "free": "MIT, like the code; training data of your own may add terms of its own",
    "unknown": "that of its training data and starting weights, which the file does not state",
    "non-commercial": "that of its data; CC BY-NC-SA 4.0 for nuScenes, KITTI and Argoverse",
}

# Keys of the simulator's scenes, and of tables with nuScenes' or Waymo's names for sequences.
_SIMULATED = re.compile(r"simulated-[\w-]+|sim\d+-[nw]\d+")
_PUBLIC_TABLE = re.compile(r"scene-\d{4}(?!\d)|\d{10,}_\d+_\d{3}_\d+_\d{3}")


def strictest(terms: Iterable[Terms]) -> Terms:
    """Return the terms that bind a mix of these, which are "unknown" for an empty one."""
    return max(terms, key=list(LICENCES).index, default="unknown")


def terms_of_scene(key: str, other_tables: Terms) -> Terms:
    """What a scene's key tells. Every format but the table is that of a non-commercial data set."""
    if key.startswith("table/") and not _PUBLIC_TABLE.search(key):
        return other_tables
    return "free" if _SIMULATED.fullmatch(key) else "non-commercial"
