"""KITTI's text rows. Their boxes stand on their bottom centre in the rectified camera frame."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Columns
from grae3dmot.core.errors import GraeError
from grae3dmot.core.files import read_text
from grae3dmot.core.geometry import wrap

CLASSES = ["car", "pedestrian", "cyclist"]
MAX_FRAMES = 1_000_000

_BOX = "x1 y1 x2 y2 h w l x y z ry"
LABELS = f"frame id type truncated occluded alpha {_BOX}".split()
TRACKS = [*LABELS, "score"]
PER_FRAME = f"type truncated occluded alpha {_BOX} score".split()
PER_SEQUENCE = ["frame", *PER_FRAME]
NUMBERED = "frame type x1 y1 x2 y2 score h w l x y z ry alpha".split()  # noqa: SIM905
_NUMBERED_TYPES = {1.0: "pedestrian", 2.0: "car", 3.0: "cyclist"}
_SEPARATORS = str.maketrans(',;"', "   ")


@dataclass
class Rows(Columns):
    frames: np.ndarray
    ids: np.ndarray
    types: np.ndarray  # lower case
    image_boxes: np.ndarray  # (N, 4) left, top, right, bottom
    geometry: np.ndarray  # (N, 7) in our convention, in the ego frame
    scores: np.ndarray
    places: np.ndarray  # file and line

    @property
    def place(self) -> Callable[[int], str]:
        return lambda row: str(self.places[row])


def split_lines(path: Path) -> list[tuple[str, list[str]]]:
    """The place and the fields of each line that has any."""
    lines = enumerate(read_text(path).translate(_SEPARATORS).splitlines(), 1)
    split = ((number, line.split()) for number, line in lines)
    return [(f"{path}: line {n}", fields) for n, fields in split if fields and fields[0][0] != "#"]


def numbers(fields: list[str], place: str) -> list[float]:
    try:
        return [float(field) for field in fields]
    except ValueError as error:
        raise GraeError(f"{place}: {error}") from None


def _type_name(field: str) -> str:
    try:
        return _NUMBERED_TYPES[float(field)]
    except (KeyError, ValueError):
        return field.lower()


def read_rows(lines: list[tuple[str, list[str]]], layout: list[str], frame: int = 0) -> Rows:
    named = layout.index("type")
    values, types = [], []
    for place, fields in lines:
        if len(fields) != len(layout):
            raise GraeError(f"{place}: has {len(fields)} columns, not: {' '.join(layout)}")
        types.append(_type_name(fields[named]))
        values.append(numbers([*fields[:named], "0", *fields[named + 1 :]], place))
    table = np.array(values).reshape(-1, len(layout))
    column = {
        "frame": np.full(len(table), frame),
        "id": -np.ones(len(table)),
        "score": np.ones(len(table)),
    }
    column |= dict(zip(layout, table.T, strict=True))
    for name, least, most in (("frame", 0, MAX_FRAMES), ("id", -1, 2**53)):
        good = (
            (column[name] >= least) & (column[name] < most) & (column[name] == column[name].round())
        )
        if not good.all():
            raise GraeError(f"{lines[good.argmin()][0]}: the {name} is not a whole number in range")
    x, y, z, height = (column[name] for name in "xyzh")
    with np.errstate(invalid="ignore"):
        yaw = wrap(-column["ry"] - np.pi / 2)
    return Rows(
        column["frame"].astype(np.int64),
        column["id"].astype(np.int64),
        np.array(types, str),
        np.column_stack([column[name] for name in ("x1", "y1", "x2", "y2")]),
        np.column_stack([z, -x, height / 2 - y, column["l"], column["w"], height, yaw]),
        column["score"],
        np.array([place for place, _ in lines], object),
    )


def read_detections(folder: Path, sequence: str) -> Rows:
    """From a file per sequence, a folder of those per class, or a folder with a file per frame."""
    if (folder / sequence).is_dir():
        files = sorted((folder / sequence).glob("*.txt"))
        if bad := [file for file in files if not file.stem.isdecimal()]:
            raise GraeError(f"{bad[0]}: the file's name is not a frame number")
        parts = [read_rows(split_lines(file), PER_FRAME, int(file.stem)) for file in files]
        return Rows.concatenate([read_rows([], PER_FRAME), *parts])
    files = sorted(folder.glob(f"{sequence}.txt")) or sorted(folder.glob(f"*/{sequence}.txt"))
    if not files:
        raise GraeError(f"{folder}: has no {sequence}.txt, */{sequence}.txt or folder {sequence}")
    parts = []
    for file in files:
        lines = split_lines(file)
        place, first = lines[0] if lines else ("", PER_SEQUENCE)
        if len(first) in (len(TRACKS), len(LABELS)) and not first[1][0].isalpha():
            raise GraeError(
                f"{place}: has an id column: these are tracks or labels, not detections"
            )
        parts.append(read_rows(lines, NUMBERED if len(first) == len(NUMBERED) else PER_SEQUENCE))
    return Rows.concatenate(parts)
