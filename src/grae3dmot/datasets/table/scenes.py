"""Tables of detections, labels and tracks as scenes."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from grae3dmot.core.assignment import runs
from grae3dmot.core.boxes import MAX_COORDINATE_M, Boxes, check_boxes, check_frames, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.geometry import make_poses, quaternion_from_yaw, to_world
from grae3dmot.core.scene import MAX_TIMESTAMP_S, MIN_STEP_S, Scene, check_times
from grae3dmot.core.settings import fold
from grae3dmot.datasets.source import Provenance, Source
from grae3dmot.datasets.table.sheet import BOX, EGO, EGO_PLACE, EGO_QUATERNION, Sheet, read_sheet

log = logging.getLogger(__name__)
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


@dataclass
class _Table:
    sheet: Sheet
    classes: list[str]
    id_names: list[str]
    scenes: dict[str, Scene]  # with the table's boxes as their detections
    rows: dict[str, np.ndarray]  # of each scene


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """With labels, a scene has the labels' frames: nothing is known about any other time."""
    labels = (
        _read(_label_file(source), source, "labels") if labelled or not source.detections else None
    )
    detected = None if source.detections is None else _read(source.detections, source, "detections")
    if labels is None:
        assert detected is not None
        for name, scene in detected.scenes.items():
            yield _with_rows(scene, detected, detected.rows[name])
        return
    scenes = list(labels.scenes.values())
    found = [] if detected is None else _on_frames(detected, scenes)
    partners = {} if detected is None else _by_label_name(detected, scenes)
    for index, scene in enumerate(scenes):
        scene.labels, scene.label_names = scene.detections, labels.id_names
        scene.detections = found[index] if found else Boxes.of()
        if (other := partners.get(scene.name)) is not None:
            scene.key = other.key
            if scene.poses is None:
                scene.poses = _poses_at(scene, other)
        yield scene


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    table, provenance = _read(path, source, "tracks"), Provenance.load_beside(path)
    seen = {key.rpartition("/")[0].removeprefix("table/") for key in provenance.trained_on}
    keys = {scene.name: scene.key for scene in scenes}
    tracks, partners = _on_frames(table, scenes), _by_label_name(table, scenes)
    provenance.trained_on = [keys[n] for n, other in partners.items() if {n, other.name} & seen]
    return tracks, provenance


def _key(name: str, boxes: Boxes) -> str:
    """Names and times repeat between a user's files, so the boxes tell one scene from another."""
    digest = hashlib.sha256(np.sort(boxes.geometry.round(2) + 0.0, axis=None).tobytes())
    return f"table/{name}/{digest.hexdigest()[:16]}"


def _label_file(source: Source) -> Path:
    if source.labels is not None:
        return source.labels
    if source.root is None:
        raise GraeError("a table needs --labels, a table of the true boxes with a track_id column")
    root, split = source.root_and_split("a table")
    parquet = root / f"{split}.parquet"
    return parquet if parquet.exists() else root / f"{split}.csv"


def _read(path: Path, source: Source, role: str) -> _Table:
    sheet = read_sheet(path)
    sheet.need("timestamp", "class", *BOX, *(() if role == "labels" else ("score",)))
    if role != "detections":
        sheet.need("track_id", why=f", so it cannot hold {role}")
    elif "track_id" in sheet:
        raise GraeError(
            f"{path}: has a track_id column, so it holds tracks or labels, not detections. "
            "Remove or rename that column to track its boxes"
        )
    for pair in (("vx", "vy"), ("vy", "vx")):
        if pair[0] in sheet:
            sheet.need(pair[1], why=f" to go with {pair[0]}")
    given, spellings = number(sheet.texts("class"))
    mapped = [source.settings.class_name(name) for name in spellings]
    classes = sorted(set(mapped) - {""})
    kinds = np.array([classes.index(name) if name else -1 for name in mapped], np.int64)[given]
    scores = sheet.numbers("score") if role != "labels" else np.ones(len(kinds))
    boxes = Boxes.of(
        np.column_stack([sheet.numbers(name) for name in BOX]),
        kinds,
        source.probabilities(scores) if role == "detections" else scores,
        np.column_stack([sheet.numbers("vx"), sheet.numbers("vy")]) if "vx" in sheet else np.nan,
    )
    # A row with a time but no box marks a frame in which nothing was seen.
    real = (kinds >= 0) | ~np.isnan(boxes.geometry).all(1)
    _refuse(sheet, real & (kinds < 0), "the class is blank")
    id_names: list[str] = []
    if role != "detections":
        texts = sheet.texts("track_id")
        _refuse(sheet, real & (np.array(texts, object) == ""), "the track_id is blank")
        boxes.ids, id_names = number(texts)
    present = boxes[real]
    check_boxes(present, lambda row: sheet.place(present.sources[row]), role != "detections")

    times, poses = _times(sheet, source), _poses(sheet)
    sequence, names = number(sheet.texts("sequence") if "sequence" in sheet else [""] * len(boxes))
    if len(names) > 1 and "" in names:
        _refuse(sheet, sequence == names.index(""), "the sequence is blank")
    spelled: dict[str, str] = {}
    for index, name in enumerate(names):
        if (other := spelled.setdefault(fold(name).rstrip("."), name)) != name:
            cause = f"sequence {name!r} is almost {other!r}; spell them alike, or rename one"
            _refuse(sheet, sequence == index, cause)
    table = _Table(sheet, classes, id_names, {}, {})
    for name, rows in sorted(zip(names, runs(sequence), strict=True), key=lambda item: item[0]):
        stamps, first, boxes.frames[rows] = np.unique(times[rows], True, True)
        own = boxes[rows[real[rows]]].in_frame_order()
        check_frames(own, lambda row, own=own: sheet.place(own.sources[row]))  # type: ignore[misc]
        check_times(stamps, f"{path}: sequence '{name}'" if name else str(path))
        scene = Scene(name, _key(name, own), name, classes, stamps, detections=own)
        if poses is not None:
            scene.poses = poses[rows[first]]
            differs = abs(poses[rows] - scene.poses[boxes.frames[rows]]).max((1, 2)) > 1e-3
            _refuse(sheet, differs, "the ego pose differs from another at this timestamp", rows)
            scene.detections = to_world(own, scene.poses)
        scene.extras["first_rows"] = rows[first]
        table.scenes[name], table.rows[name] = scene, rows
    if not table.scenes:
        table.scenes[""] = Scene("", "table", "", classes, times, extras={"first_rows": times})
        table.rows[""] = times
    return table


def _refuse(sheet: Sheet, bad: np.ndarray, cause: str, rows: np.ndarray | None = None) -> None:
    if bad.any():
        row = bad.argmax() if rows is None else rows[bad.argmax()]
        raise GraeError(f"{sheet.place(int(row))}: {cause}")


def _times(sheet: Sheet, source: Source) -> np.ndarray:
    column, unit = sheet.table["timestamp"], source.settings.time_unit
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        values, unit = column.cast(pa.int64()).to_numpy().astype(float), column.type.unit
    else:
        values = sheet.numbers("timestamp")
    _refuse(sheet, ~np.isfinite(values), "the timestamp is blank or not finite")
    times = values * _MICROSECONDS[unit]
    too_large = abs(times) > MAX_TIMESTAMP_S * 1e6
    _refuse(sheet, too_large, f"the timestamp is too large to be in {unit}; give --time-unit")
    return times.round().astype(np.int64)


def _poses(sheet: Sheet) -> np.ndarray | None:
    if not any(name in sheet for name in EGO):
        return None
    turn = EGO_QUATERNION if any(name in sheet for name in EGO_QUATERNION) else ("ego_yaw",)
    sheet.need(*EGO_PLACE, *turn, why=" to complete the ego's pose")
    values = np.column_stack([sheet.numbers(name) for name in (*EGO_PLACE, *turn)])
    _refuse(sheet, ~(abs(values) <= MAX_COORDINATE_M).all(1), "the ego pose is blank or not finite")
    quaternions = values[:, 3:] if len(turn) == 4 else quaternion_from_yaw(values[:, 3])
    _refuse(sheet, ~quaternions.any(1), "the ego's quaternion is zero")
    return make_poses(values[:, :3], quaternions)


def _with_rows(scene: Scene, table: _Table, rows: np.ndarray) -> Scene:
    """Keep the scene's own rows with it, for the columns that the output carries over."""
    scene.detections.sources = np.searchsorted(rows, scene.detections.sources)
    scene.extras["first_rows"] = np.searchsorted(rows, scene.extras["first_rows"])
    own, sink = table.sheet.table.take(rows), pa.BufferOutputStream()
    if table.sheet.lines is not None:  # text, perhaps with decimal commas
        part = Sheet(table.sheet.path, own, table.sheet.lines[rows])
        for name in (name for name in ("timestamp", *EGO) if name in part):
            own = own.set_column(own.column_names.index(name), name, [_exact(part, name)])
    with pa.ipc.new_stream(sink, own.schema) as writer:
        writer.write_table(own)
    scene.extras["rows"] = np.frombuffer(sink.getvalue(), np.uint8)
    return scene


def _exact(sheet: Sheet, name: str) -> list[str]:
    """A numeric column's own digits with a decimal point: nanoseconds don't fit a double."""
    return [text.replace(",", ".").replace("−", "-") for text in sheet.texts(name)]


def _nearest_frames(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The frame of `known` at each time, allowing for rounding; -1 where there is none."""
    slack = MIN_STEP_S * 1e6 * 0.6
    frames = np.searchsorted(known, times - slack)
    return np.where(np.append(known, np.inf)[frames] <= times + slack, frames, -1)


def _poses_at(scene: Scene, other: Scene) -> np.ndarray | None:
    frames = _nearest_frames(scene.timestamps_us, other.timestamps_us)
    return None if other.poses is None or (frames < 0).any() else other.poses[frames]


def _by_label_name(table: _Table, scenes: list[Scene]) -> dict[str, Scene]:
    """A table's scenes. Where both files hold one sequence, either may leave it unnamed."""
    own = {name: scene for name, scene in table.scenes.items() if len(scene)}
    if len(own) == len(scenes) == 1 and "" in (*own, scenes[0].name):
        return {scenes[0].name: next(iter(own.values()))}
    return own


def _on_frames(table: _Table, scenes: list[Scene]) -> list[Boxes]:
    """A table's boxes in the frames and classes of labelled scenes."""
    path, names, own = table.sheet.path, scenes[0].class_names, _by_label_name(table, scenes)
    if foreign := set(own) - {scene.name for scene in scenes}:
        raise GraeError(
            f"{path}: the labels have no sequence {listing(map(repr, sorted(foreign)))}"
        )
    if unlabelled := set(table.classes) - set(names):
        log.warning("%s: no label has class %s; left out", path, listing(sorted(unlabelled)))
    classes = np.array([names.index(n) if n in names else -1 for n in table.classes], np.int64)
    found, between = [], 0
    for scene in scenes:
        boxes = Boxes.of()
        if (other := own.get(scene.name)) is not None:
            frames = _nearest_frames(other.timestamps_us, scene.timestamps_us)
            if (frames < 0).all():
                raise GraeError(f"{path}: shares no timestamp with the labels of '{scene.name}'")
            boxes = other.detections
            boxes = boxes.with_(frames=frames[boxes.frames], classes=classes[boxes.classes])
            between += int((boxes.frames < 0).sum())
        found.append(boxes[(boxes.frames >= 0) & (boxes.classes >= 0)])
    if between:
        log.warning("%s: %d rows are at times that the labels don't have; left out", path, between)
    return found
