"""KITTI's text rows. Their boxes stand on their bottom centre in the rectified camera frame."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Columns, number
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_text
from grae3dmot.formats.source import REFINE_ADVICE

CLASSES = ["car", "pedestrian", "cyclist"]
TYPES = [*CLASSES, "van", "truck", "person", "person_sitting", "tram", "misc"]
MAX_FRAMES = 1_000_000

_BOX = "x1 y1 x2 y2 h w l x y z ry"
LABELS = f"frame id type truncated occluded alpha {_BOX}".split()
TRACKS = [*LABELS, "score"]
PER_FRAME = f"type truncated occluded alpha {_BOX} score".split()
PER_SEQUENCE = ["frame", *PER_FRAME]
NUMBERED = "frame type x1 y1 x2 y2 score h w l x y z ry alpha".split()  # noqa: SIM905
_NUMBERED_TYPES = {1.0: "pedestrian", 2.0: "car", 3.0: "cyclist"}


@dataclass
class KittiRows(Columns):
    """The parsed rows of KITTI's text files, each with the place that it came from."""

    frames: np.ndarray
    ids: np.ndarray
    types: np.ndarray  # lower case
    image_boxes: np.ndarray  # (N, 4) left, top, right, bottom
    geometry: np.ndarray  # (N, 7) in our convention, in the ego frame, with the yaw not wrapped
    scores: np.ndarray
    files: np.ndarray  # paths
    line_numbers: np.ndarray

    def place(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        return f"{self.files[row]}: line {self.line_numbers[row]}"


@dataclass
class Lines:
    """The lines of some files that hold any fields, separated by white space."""

    texts: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)

    def place(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        return f"{self.files[row]}: line {self.numbers[row]}"

    def text(self) -> str:
        """With single spaces, as trackeval needs it."""
        return "".join(" ".join(text.split()) + "\n" for text in self.texts)


def read_lines(*paths: Path) -> Lines:
    """Read files as one, without comments and blank lines; commas and semicolons are spaces."""
    lines = Lines()
    for path in paths:
        whole = read_text(path).replace(",", " ").replace(";", " ").replace('"', " ")
        texts = list(map(str.strip, whole.splitlines()))
        numbers: Iterable[int] = range(1, len(texts) + 1)
        if "#" in whole or not all(texts):
            numbers = [n for n, text in enumerate(texts, 1) if text and text[0] != "#"]
            texts = [texts[n - 1] for n in numbers]
        lines.texts += texts
        lines.files += [path] * len(texts)
        lines.numbers += numbers
    return lines


def split_lines(path: Path) -> list[tuple[str, list[str]]]:
    """The place and the fields of each line that has any."""
    lines = read_lines(path)
    return [(lines.place(row), text.split()) for row, text in enumerate(lines.texts)]


def numbers(fields: list[str], place: str) -> list[float]:
    """Parse fields as floats, or refuse them under the name `place`."""
    try:
        return [float(text) for text in fields]
    except ValueError as error:
        raise GraeError(f"{place}: {error}") from None


def _type_name(text: str) -> str:
    try:
        return _NUMBERED_TYPES[float(text)]
    except (KeyError, ValueError):
        return text.lower()


def read_rows(lines: Lines, layout: list[str]) -> KittiRows:
    """Parse lines whose columns `layout` names, and turn their boxes into our axes."""
    row_type = np.dtype([(name, object if name == "type" else float) for name in layout])
    try:
        table = (
            np.loadtxt(lines.texts, row_type, None, ndmin=1)
            if lines.texts
            else np.zeros(0, row_type)
        )
    except ValueError:  # only the slow way can name the line
        table = np.array([_row(lines, row, layout) for row in range(len(lines.texts))], row_type)
    column: dict[str, np.ndarray] = {
        "frame": np.zeros(len(table)),
        "id": -np.ones(len(table)),
        "score": np.ones(len(table)),
    }
    column |= {name: table[name] for name in layout}
    for name, least, most in (("frame", 0, MAX_FRAMES), ("id", -1, 2**53)):
        good = (
            (column[name] >= least) & (column[name] < most) & (column[name] == column[name].round())
        )
        if not good.all():
            place = lines.place(int(good.argmin()))
            raise GraeError(f"{place}: the {name} is not a whole number in range")
    x, y, z, height = (column[name] for name in "xyzh")
    with np.errstate(invalid="ignore"):
        geometry = (
            z,
            -x,
            height / 2 - y,
            column["l"],
            column["w"],
            height,
            -column["ry"] - np.pi / 2,
        )
    return KittiRows(
        column["frame"].astype(np.int64),
        column["id"].astype(np.int64),
        renamed(column["type"], _type_name),
        np.column_stack([column[name] for name in ("x1", "y1", "x2", "y2")]),
        np.column_stack(geometry),
        column["score"].copy(),
        np.fromiter(lines.files, object, len(table)),
        np.array(lines.numbers, np.int64),
    )


def _row(lines: Lines, row: int, layout: list[str]) -> tuple[float | str, ...]:
    fields, place, named = lines.texts[row].split(), lines.place(row), layout.index("type")
    if len(fields) != len(layout):
        raise GraeError(f"{place}: has {len(fields)} columns, not: {' '.join(layout)}")
    return *numbers(fields[:named], place), fields[named], *numbers(fields[named + 1 :], place)


def renamed(column: np.ndarray, rename: Callable[[Any], Any], kind: type = object) -> np.ndarray:
    """`rename` of each row's entry, called once for each distinct one."""
    given = column.tolist()
    names = {name: rename(name) for name in set(given)}
    return np.fromiter(map(names.__getitem__, given), kind, len(given))


def check_types(rows: KittiRows, known: Collection[str], way_out: str) -> None:
    """Refuse the first row of an unknown class, with `way_out` at the end of the message."""
    if unknown := set(rows.types.tolist()).difference(known):
        row = next(row for row, name in enumerate(rows.types) if name in unknown)
        raise GraeError(f"{rows.place(row)}: class '{rows.types[row]}' is not KITTI's{way_out}")


def read_detections(folder: Path, sequence: str, may_be_tracks: bool = False) -> KittiRows:
    """From a file per sequence, a folder of those per class, or a folder with a file per frame."""
    if (folder / sequence).is_dir():
        files = sorted((folder / sequence).glob("*.txt"))
        if bad := [f for f in files if not f.stem.isdecimal() or int(f.stem) >= MAX_FRAMES]:
            raise GraeError(f"{bad[0]}: the file's name is not a frame number")
        rows = read_rows(read_lines(*files), PER_FRAME)
        return rows.with_(frames=renamed(rows.files, lambda file: int(file.stem), np.int64))
    files = sorted(folder.glob(f"{sequence}.txt")) or sorted(folder.glob(f"*/{sequence}.txt"))
    if not files:
        raise GraeError(f"{folder}: has no {sequence}.txt, */{sequence}.txt or folder {sequence}")
    parts = []
    for lines in map(read_lines, files):
        first = lines.texts[0].split() if lines.texts else PER_SEQUENCE
        layout = NUMBERED if len(first) == len(NUMBERED) else PER_SEQUENCE
        if len(first) >= len(LABELS) and not first[1][0].isalpha():
            if not may_be_tracks:
                raise GraeError(
                    f"{lines.place(0)}: has an id column: these are tracks or labels, "
                    f"not detections; {REFINE_ADVICE}"
                )
            layout = TRACKS[: len(first)]
        parts.append(read_rows(lines, layout))
    return KittiRows.concatenate(parts)


def ids_by_class(rows: KittiRows) -> np.ndarray:
    """Trackers that run class by class number each class's tracks anew."""
    return number(list(zip(rows.types.tolist(), rows.ids.tolist(), strict=True)))[0]
