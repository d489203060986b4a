"""One table of detections, labels or tracks, as scenes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import (
    LOCKED,
    Boxes,
    check_boxes,
    check_frames,
    is_weak,
    without_weak_broken,
)
from grae3dmot.core.io.fingerprints import sha256
from grae3dmot.core.names import fold
from grae3dmot.core.scene import Scene, check_times
from grae3dmot.core.spatial.geometry import to_world
from grae3dmot.formats import built_in, format_at, load_format
from grae3dmot.formats.mistakes import telling_boxes
from grae3dmot.formats.sensors import on_one_clock
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.formats.table import TableFormat, checks
from grae3dmot.formats.table.cells import BLANKS, Cells, Role, read_cells
from grae3dmot.formats.table.columns import key
from grae3dmot.formats.table.conventions import Conventions, stated_units
from grae3dmot.formats.table.frame_columns import name_frames
from grae3dmot.formats.table.sensors import SensorColumn
from grae3dmot.formats.table.times import Times, frames_of, read_times

_YES, _NO = ["true", "1", "yes", "y", "x"], ["false", "0", "no", "n"]


@dataclass
class Table:
    """A table that has been read and checked: its cells, and a scene for each sequence."""

    cells: Cells
    conventions: Conventions
    classes: list[str]
    id_names: list[str]
    scenes: dict[str, Scene]  # with the table's boxes as their detections
    rows: dict[str, np.ndarray]  # of each scene
    sensor_column: str | None = None  # the user's name for it, if it tells sensors apart
    # (rows,) the earliest row of each row's frame
    first_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))


def stand_in_for(path: Path, source: Source) -> TableFormat | None:
    """Return the format of a file that is no table, and is read in place of one."""
    others = (one for one in built_in() if isinstance(one, TableFormat))
    others = (one for one in others if one.completes(path, source))
    found = (next(others, None) if source.poses or source.root else None) or format_at(path)
    if source.stand_in and path == source.detections:
        found = load_format(source.stand_in)
    return found if isinstance(found, TableFormat) and found != found.scored_as else None


def read_table(path: Path, source: Source, role: Role) -> Table:
    """Read and check a table or a bag, and bring its boxes into our convention."""
    if (found := stand_in_for(path, source)) and (other := found.as_table(path, source, role)):
        return other
    may_be_tracks = source.may_be_tracks and role == "detections"
    return table_of(read_cells(path, source.settings, role, may_be_tracks), source, role)


def table_of(cells: Cells, source: Source, role: Role) -> Table:
    """Check a table's cells, and bring their boxes into our convention."""
    settings = source.settings
    times = read_times(cells, settings)
    sensors = SensorColumn(cells, is_locked := marked(cells, "locked"))
    sequences = _sequences(cells, times, sensors)
    conventions = Conventions.of(cells, settings)
    table = Table(cells, conventions, [], [], {}, sequences, first_rows=np.arange(len(cells)))
    boxes, broken = _boxes(table, times, source, role, is_locked)
    posed = conventions.poses(cells)
    frames, kept = np.zeros(len(cells), np.int64), np.full(len(cells), -1)
    kept[boxes.sources] = np.arange(len(boxes))
    sensors.check_named(broken | (kept >= 0))

    def boxes_in(rows: np.ndarray) -> Boxes:
        return boxes[kept[rows][kept[rows] >= 0]]

    def scene_of(name: str, key: str, rows: np.ndarray) -> Scene:
        own_times = times.microseconds[rows]
        numbers = None if times.numbers is None else times.numbers[rows]
        first, frames[rows] = frames_of(own_times, numbers) if len(rows) else (rows, rows)
        table.first_rows[rows] = rows[first][frames[rows]]
        own = boxes_in(rows)
        own = own.with_(frames=frames[own.sources]).in_frame_order()
        check_frames(own, lambda row: cells.place(own.sources[row]))
        scene = Scene(name, key, name, table.classes, own_times[first], detections=own)
        scene.extras["first_rows"] = rows[first]
        if numbers is not None:
            scene.extras["frame_numbers"] = numbers[first]
        if posed is not None:
            poses, pose_of_row = posed
            scene.poses = poses[pose_of_row[rows[first]]]
            _check_poses_agree(cells, poses, pose_of_row[rows], rows, own_times)
            if conventions.in_ego_frame:  # by each row's pose, since its time may be its own
                moved = to_world(own.with_(frames=pose_of_row[own.sources]), poses)
                scene.detections = moved.with_(frames=own.frames)
        return scene

    parts = {}
    for name, rows in sequences.items():
        key = _key(name, boxes_in(rows))
        parts[name] = {s: scene_of(name, key, own) for s, own in sensors.split(rows).items()}
    if any(len(own) > 1 for own in parts.values()):
        table.sensor_column = sensors.title
        sensors.say_found()
    for name, own in parts.items():
        is_named = table.sensor_column and "" not in own
        table.scenes[name] = on_one_clock(own) if is_named else next(iter(own.values()))
        if table.scenes[name].detections.flagged(LOCKED).any():
            table.scenes[name].meta["track_names"] = table.id_names
        table.scenes[name].meta["broken"] = int(broken[sequences[name]].sum())
    name_frames(cells, table.scenes.values())
    _check_scenes(table, parts, boxes, times, role, settings)
    return table


def _key(name: str, boxes: Boxes) -> str:
    """Names and times repeat between a user's files, so the boxes tell one scene from another."""
    digest = sha256([np.sort(boxes.geometry.round(2) + 0.0, axis=None).tobytes()])
    return f"table/{name}/{digest[:16]}"


def _sequences(cells: Cells, times: Times, sensors: SensorColumn) -> dict[str, np.ndarray]:
    """The rows of each sequence, by rising name."""
    if "sequence" not in cells or not len(cells):
        if len(sensors.names) < 2:
            checks.warn_of_restarts(cells, times)
        return {"": np.arange(len(cells))}
    codes, names = cells.texts("sequence")
    stamps = (times.microseconds[sensors.codes == code] for code in np.unique(sensors.codes))
    if fold(cells.names["sequence"]) == "seq" and all(
        len(names) >= len(np.unique(own)) for own in stamps
    ):
        cells.set_aside("sequence")  # ROS counts its messages in a column of this name
        return {"": np.arange(len(cells))}
    if len(names) > 1 and "" in names:
        cells.refuse(codes == names.index(""), "the sequence is blank")
    spelled: dict[str, str] = {}
    for index, name in enumerate(names):
        if (other := spelled.setdefault(fold(name).rstrip("."), name)) != name:
            cause = f"sequence {name!r} is almost {other!r}; spell them alike, or rename one"
            cells.refuse(codes == index, cause)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(sorted(zip(names, rows, strict=True), key=lambda item: item[0]))


def _boxes(
    table: Table, times: Times, source: Source, role: Role, is_locked: np.ndarray
) -> tuple[Boxes, np.ndarray]:
    """The sound boxes, and a mask of the rows left out as broken. Fills in the table's names."""
    cells, conventions = table.cells, table.conventions
    if role != "detections":
        cells.need("track_id", why=f", so it cannot hold {role}")
    elif "track_id" not in cells:
        cells.need("score")
    given, spellings = cells.texts("class")
    mapped = [source.settings.class_name(name) for name in spellings]
    table.classes = sorted(set(mapped) - {""})
    indices = {name: index for index, name in enumerate(table.classes)}
    kinds = np.array([indices.get(name, -1) for name in mapped], np.int64)[given]
    scores = cells.numbers("score") if "score" in cells else np.ones(len(cells))
    if role == "detections" and "score" in cells:
        scores = source.probabilities(scores)
    if role == "detections" and is_locked.any():
        cells.need("track_id", why=", which a locked box needs, as it needs --offline")
        scores = np.where(is_locked, 1.0, scores)
    boxes = Boxes.of(conventions.geometry(cells), kinds, scores, conventions.velocities(cells))
    boxes.flags[is_locked] = LOCKED
    if source.settings.check_units:  # first, since millimetres would pass for broken boxes
        order = np.argsort(times.microseconds, kind="stable")
        in_time = telling_boxes(boxes, order[kinds[order] >= 0])
        causes = checks.box_mistakes(in_time, table.classes, cells, source.settings)
        checks.refuse_first(cells, causes)

    # A row with a time but no box marks a frame in which nothing was seen.
    real = kinds >= 0
    real[~real] = ~np.isnan(boxes.geometry[~real]).all(1)
    excused = is_weak(scores) & (role == "detections")
    cells.refuse(real & (kinds < 0) & ~excused, "the class is blank")
    if role != "detections":
        boxes.ids, table.id_names = cells.texts("track_id")
        if "" in table.id_names:
            cells.refuse(real & (boxes.ids == table.id_names.index("")), "the track_id is blank")
    elif "track_id" in cells:
        boxes.ids, table.id_names = cells.given_ids()
        cells.refuse(real & is_locked & (boxes.ids < 0), "the box is locked, and has no track_id")
        are_predicted = marked(cells, "predicted") & ~is_locked
        real[are_predicted], kinds[are_predicted] = False, -1
    rows = np.flatnonzero(kinds >= 0)
    boxes = boxes if len(rows) == len(boxes) else boxes[rows]
    if role == "detections":
        boxes, _ = without_weak_broken(boxes, lambda row: cells.place(rows[row]))
    else:
        check_boxes(boxes, lambda row: cells.place(rows[row]), any_score=True)
    real[boxes.sources] = False
    return boxes, real


def marked(cells: Cells, name: str) -> np.ndarray:
    """Which rows say yes in the column `predicted`, or in `locked`, where all must be clear."""
    others = {key(title): title for title in cells.others if key(title) == "predicted"}
    titles = cells.names | others
    if name not in titles:
        return np.zeros(len(cells), bool)
    codes, texts = replace(cells, names=titles).texts(name)
    marks = np.array(list(map(fold, texts)), object)
    if name == "locked" and (unclear := ~np.isin(marks, [*_YES, *_NO, *BLANKS])).any():
        cause = f"{titles[name]} is {texts[unclear.argmax()]!r}; write true or false"
        cause += f", or give --column {titles[name]}=other if it means something else"
        cells.refuse(codes == unclear.argmax(), cause)
    return np.isin(marks, _YES)[codes]


def _check_poses_agree(
    cells: Cells, poses: np.ndarray, own: np.ndarray, rows: np.ndarray, times: np.ndarray
) -> None:
    """`own` and `times` hold the index of the pose, and the time, of each of the `rows`."""
    _, first, moments = np.unique(times, True, True)
    usual, differs = own[first[moments]], np.zeros(len(cells), bool)
    other = own != usual
    differs[rows[other]] = (abs(poses[own[other]] - poses[usual[other]]) > 1e-3).any((1, 2))
    cells.refuse(differs, "the ego pose differs from another at this timestamp")


def _check_scenes(
    table: Table,
    parts: dict[str, dict[str, Scene]],
    boxes: Boxes,
    times: Times,
    role: Role,
    settings: ReadSettings,
) -> None:
    """Check each sensor alone. `parts` holds each sequence's scenes by their sensor."""
    cells, conventions = table.cells, table.conventions
    scenes = [part for own in parts.values() for part in own.values()]
    check_units, stated = settings.check_units, stated_units(cells, settings)
    # Labels and tracks may well be few and far between, and times play no part in matching them.
    if check_units and role == "detections":
        checks.refuse_first(cells, checks.time_mistakes(scenes, times))
    advice = ". Check --time-unit, or add a frame column if each box has its own time"
    for name, scene in table.scenes.items():
        place = f"{cells.path}: sequence '{name}'" if name else str(cells.path)
        for sensor in scene.sensor_names:  # one of several may be as slow as it likes
            own = parts[name][sensor].timestamps_us
            check_times(own, f"{place}: sensor '{sensor}'", steps=False, advice=advice)
        steps = check_units and times.assumed and role != "tracks"
        check_times(scene.timestamps_us, place, steps, advice)
    if not check_units:
        return
    checks.warn_of_own_times(cells, scenes)
    if not stated["yaw"]:
        by_row = np.zeros(len(cells))
        by_row[boxes.sources] = boxes.geometry[:, 6]
        checks.refuse_first(cells, checks.heading_mistakes(scenes, by_row))
    if "ego_yaw" in cells and "ego_qw" not in cells and not stated["ego_yaw"]:
        yaws = cells.numbers("ego_yaw") * (-1 if conventions.camera else 1)
        checks.refuse_first(cells, checks.ego_yaw_mistakes(scenes, yaws))
    if conventions.in_ego_frame and not settings.box_frame:
        checks.refuse_first(cells, checks.frame_mistakes(scenes))
