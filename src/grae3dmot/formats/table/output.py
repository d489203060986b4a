"""Tracks as a table, with the user's own columns, names and units."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.io.files import atomic
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.core.spatial.search import latest_marked
from grae3dmot.formats.conversion import predictions
from grae3dmot.formats.source import Provenance
from grae3dmot.formats.table.cells import Cells, is_text
from grae3dmot.formats.table.columns import EGO, TIME, VELOCITY
from grae3dmot.formats.table.conventions import Conventions
from grae3dmot.formats.table.csv_writer import write_csv
from grae3dmot.formats.table.plain import (
    id_column,
    plain_table,
    rounded,
    sensors_column,
)
from grae3dmot.formats.table.sheet import is_binary, unpacked


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    """Write all scenes' tracks as one table, in their detections' conventions if those were one."""
    parts, names = [], dict[str, str]()
    for scene, tracks in results:
        is_own = "conventions" in scene.meta
        parts.append(_table(scene, tracks) if is_own else plain_table(scene, tracks))
        names = scene.meta["conventions"]["names"] if is_own else {}
    parts = parts or [plain_table(Scene("", "", "", [], np.zeros(0, np.int64)), Boxes.of())]
    table = pa.concat_tables(_alike(parts), promote_options="permissive")
    write_table(path, _typed(table, names) if is_binary(path) else table)
    provenance.save_beside(path)


def _alike(parts: list[pa.Table]) -> Iterator[pa.Table]:
    """A column that one scene needs as text, such as a person's ids, is text in all."""
    texts = {name for part in parts for name in part.column_names if is_text(part[name])}
    for part in parts:
        kinds = [(f.name, pa.string() if f.name in texts else f.type) for f in part.schema]
        yield part.cast(pa.schema(kinds)) if len(parts) > 1 else part


def write_table(path: Path, table: pa.Table) -> None:
    """Write atomically as Parquet, Feather or TSV if the path ends so, and otherwise as CSV."""
    with atomic(path) as scratch:
        if is_binary(path):
            from pyarrow import feather, parquet  # slow to import, and most runs don't need them

            is_feather = path.suffix.lower() == ".feather"
            with scratch.open("wb") as file:
                (feather.write_feather if is_feather else parquet.write_table)(table, file)
        else:
            write_csv(scratch, table, "\t" if path.suffix.lower() == ".tsv" else ",")


def _table(scene: Scene, tracks: Boxes) -> pa.Table:
    rows = unpacked(scene.extras["rows"])
    conventions = Conventions(**scene.meta["conventions"])
    names = conventions.names
    if scene.poses is not None and conventions.in_ego_frame:
        tracks = to_ego(tracks, scene.poses)
    first_rows = pa.array(scene.extras["first_rows"][tracks.frames])
    detected = pa.array(tracks.sources, mask=tracks.sources < 0)

    def of_frame(*wanted: str) -> dict[str, pa.ChunkedArray]:
        return {
            name: _trimmed(rows[names[name]].take(first_rows)) for name in wanted if name in names
        }

    details, has_locks = {}, "locked" in names or tracks.flagged(LOCKED).any()
    if isinstance(tracks, DetailedBoxes):
        details = conventions.details(tracks, scene.meta["class_spellings"])
    ours = {
        **of_frame("sequence", *TIME),
        "track_id": id_column(scene, tracks),
        "class": _classes(rows[names["class"]], scene, tracks),
        "score": rounded(tracks.scores),
        **_box_columns(tracks, scene, Cells(Path(), rows, None, names, {}), conventions),
        "predicted": predictions(tracks),
        **({"locked": tracks.flagged(LOCKED)} if has_locks else {}),
        **sensors_column(tracks, scene.sensor_names),
        **{name: rounded(values) for name, values in details.items()},
        **of_frame(*EGO),
    }
    if "frame" in ours and "frame_numbers" not in scene.extras:  # each sensor counts its own
        ours["frame"] = pa.array(tracks.frames).cast("str" if is_text(ours["frame"]) else "int64")
    others = [name for name in rows.column_names if name not in names.values()]
    # The score is the track's probability, whatever the detector's was called and measured.
    titles = names if "score" in others else names | {"score": "score"}
    columns = {titles.get(n) or _unused(n, rows.column_names): values for n, values in ours.items()}
    in_frame = pc.coalesce(detected, first_rows)
    for name in others:
        is_of_frame = name in scene.meta.get("frame_columns", ())
        columns[name] = rows[name].take(in_frame if is_of_frame else detected)
    return pa.table(columns)


def _box_columns(
    tracks: Boxes, scene: Scene, cells: Cells, conventions: Conventions
) -> dict[str, np.ndarray]:
    """A locked row of the input keeps its very numbers."""
    columns = {name: rounded(values) for name, values in conventions.columns(tracks).items()}
    given = scene.detections.sources[scene.detections.flagged(LOCKED)]
    if (is_given := np.isin(tracks.sources, given[given >= 0])).any():
        for name in columns.keys() & cells.names.keys() - set(VELOCITY):
            columns[name][is_given] = cells.numbers(name)[tracks.sources[is_given]]
    return columns


def _classes(given: pa.ChunkedArray, scene: Scene, tracks: Boxes) -> pa.ChunkedArray:
    """Each row's class as the input spells it, unless only a correction has that class."""
    rows = _class_rows(scene.detections[scene.detections.sources >= 0], tracks)
    spelled = _trimmed(given.take(pa.array(rows, mask=rows < 0)))
    if (rows >= 0).all():
        return spelled
    return pc.coalesce(spelled.cast(pa.string()), pa.array(scene.class_names).take(tracks.classes))


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column) if is_text(column) else column


def _unused(name: str, taken: list[str]) -> str:
    """A name for a column that we add."""
    return _unused(f"track_{name}", taken) if name in taken else name


def _class_rows(detections: Boxes, tracks: Boxes) -> np.ndarray:
    """For each track row, an input row that spells its class, or -1.

    --class-map can give one class several spellings, so the track's latest detection of that
    class comes before any other.
    """
    if not len(tracks) or not len(detections):
        return np.full(len(tracks), -1)
    any_row = np.full(max(detections.classes.max(), tracks.classes.max()) + 1, -1)
    any_row[detections.classes] = detections.sources
    class_of_row = np.full(detections.sources.max() + 2, -1)  # the last is for source -1
    class_of_row[detections.sources] = detections.classes
    spells = class_of_row[tracks.sources] == tracks.classes
    last = latest_marked(tracks.with_(ids=tracks.ids * len(any_row) + tracks.classes), spells)
    return np.where(last >= 0, tracks.sources[last], any_row[tracks.classes])


def _typed(table: pa.Table, names: dict[str, str]) -> pa.Table:
    """Times and poses that came from a CSV file are still text. Dates stay as they came."""
    for name in (name for name in (*TIME, *EGO) if name in names):
        if is_text(column := table[names[name]]):
            whole = name in TIME and pc.all(pc.utf8_is_decimal(column)).as_py()
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64() if whole else pa.float64())
            table = table.set_column(table.column_names.index(names[name]), names[name], column)
    return table
