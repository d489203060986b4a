"""3DMOTFormer's features, by name. Directions are on the world's axes."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from grae3dmot.tracking.engine.state import HEIGHT, LENGTH, WIDTH, Frame

_RANGE_M = 50.0

# From the detections, and each one's offset from the ego.
_NODE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "x": lambda box, offset: offset.real / _RANGE_M,
    "y": lambda box, offset: offset.imag / _RANGE_M,
    "z": lambda box, offset: box["z"] - box["z"].sum() / max(len(box), 1),
    "width": lambda box, offset: box["sizes"][:, WIDTH],
    "length": lambda box, offset: box["sizes"][:, LENGTH],
    "height": lambda box, offset: box["sizes"][:, HEIGHT],
    "yaw": lambda box, offset: np.angle(box["heading"]),
    "velocity_x": lambda box, offset: np.nan_to_num(box["velocity"].real),
    "velocity_y": lambda box, offset: np.nan_to_num(box["velocity"].imag),
    "blank": lambda box, offset: np.zeros(len(box)),
    "score": lambda box, offset: box["score"],
}
# From each pair's detection, its track's last detection, and the track at its predicted centre.
_PAIR: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "dx": lambda box, last, track: (box["centre"] - last["centre"]).real,
    "dy": lambda box, last, track: (box["centre"] - last["centre"]).imag,
    "dz": lambda box, last, track: box["z"] - last["z"],
    "dwidth": lambda box, last, track: (box["sizes"] - last["sizes"])[:, WIDTH],
    "dlength": lambda box, last, track: (box["sizes"] - last["sizes"])[:, LENGTH],
    "dheight": lambda box, last, track: (box["sizes"] - last["sizes"])[:, HEIGHT],
    "dyaw": lambda box, last, track: np.angle(box["heading"] / last["heading"]),
    "miss_x": lambda box, last, track: (box["centre"] - track["centre"]).real,
    "miss_y": lambda box, last, track: (box["centre"] - track["centre"]).imag,
    "age": lambda box, last, track: track["misses"] + 1,
}
AVAILABLE: Mapping[str, Mapping[str, object]] = defaultdict(dict, node=_NODE, pair=_PAIR)


def node_table(frame: Frame, names: list[str], class_count: int) -> np.ndarray:
    """The named columns, and then the class, one-hot."""
    boxes, origin = frame.detections, frame.stream["ego"][0]
    if np.isnan(origin) and len(boxes):
        origin = boxes["centre"].mean()
    offsets = boxes["centre"] - origin
    classes = boxes["kind"][:, None] == np.arange(class_count)
    columns = [_NODE[name](boxes, offsets) for name in names]
    return np.column_stack([*columns, classes]).astype(np.float32)


def pair_table(boxes: np.ndarray, tracks: np.ndarray, names: list[str]) -> np.ndarray:
    """`boxes` and `tracks` have a row for each pair."""
    columns = [_PAIR[name](boxes, tracks["last"], tracks) for name in names]
    return np.column_stack(columns).astype(np.float32)
