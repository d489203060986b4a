"""Tracks as a table, with the user's own columns."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.files import atomic
from grae3dmot.core.geometry import to_ego
from grae3dmot.core.scene import Scene
from grae3dmot.datasets.source import Provenance
from grae3dmot.datasets.table.sheet import BOX, EGO, KNOWN, as_text_cell


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    write_table(path, pa.concat_tables(_table(scene, tracks) for scene, tracks in results))
    provenance.save_beside(path)


def write_table(path: Path, table: pa.Table) -> None:
    with atomic(path) as scratch:
        if path.suffix.lower() == ".parquet":
            pq.write_table(_typed(table), scratch)
            return
        with scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
            writer.writerow(map(as_text_cell, table.column_names))
            for batch in table.to_batches(50_000):
                writer.writerows(zip(*map(_cells, batch.columns), strict=True))


def box_columns(boxes: Boxes) -> dict[str, np.ndarray]:
    """Rounded to well below any sensor's noise. Adding zero turns −0.0 into 0.0."""
    values = np.column_stack([boxes.scores, boxes.geometry, boxes.velocities]).round(6) + 0.0
    return dict(zip(("score", *BOX, "vx", "vy"), values.T, strict=True))


def _table(scene: Scene, tracks: Boxes) -> pa.Table:
    rows = pa.ipc.open_stream(pa.py_buffer(scene.extras["rows"])).read_all()
    if scene.poses is not None:
        tracks = to_ego(tracks, scene.poses)
    frames = rows.take(scene.extras["first_rows"][tracks.frames])
    detected = rows.take(pa.array(tracks.sources, mask=tracks.sources < 0))
    # A predicted box takes its class, as the user spells it, from its track's last detection.
    order = np.argsort(tracks.ids, kind="stable")
    spelled = np.zeros(len(scene.class_names), np.int64)
    spelled[scene.detections.classes] = scene.detections.sources
    seen = np.maximum.accumulate(np.where(tracks.sources[order] >= 0, np.arange(len(order)), 0))
    last = np.empty(len(order), np.int64)
    last[order] = order[seen]
    usable = (tracks.ids[last] == tracks.ids) & (tracks.sources[last] >= 0)
    classes = rows["class"].take(np.where(usable, tracks.sources[last], spelled[tracks.classes]))

    if pa.types.is_string(classes.type):
        classes = pc.utf8_trim_whitespace(classes)

    names = rows.column_names
    columns = {name: frames[name] for name in ("sequence", "timestamp") if name in names}
    columns |= {"track_id": tracks.ids, "class": classes, **box_columns(tracks)}
    columns |= {name: frames[name] for name in EGO if name in names}
    return pa.table(columns | {name: detected[name] for name in names if name not in KNOWN})


def _typed(table: pa.Table) -> pa.Table:
    """Times and poses that came from a CSV file are still text."""
    for index, name in enumerate(table.column_names):
        if name in ("timestamp", *EGO) and pa.types.is_string((column := table[name]).type):
            whole = name == "timestamp" and pc.all(pc.utf8_is_decimal(column)).as_py()
            table = table.set_column(
                index, name, column.cast(pa.int64() if whole else pa.float64())
            )
    return table


def _cells(column: pa.Array) -> list[object]:
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
        return [None if v is None else v / per_second for v in column.cast(pa.int64()).to_pylist()]
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_pylist()
    return [None if value is None else as_text_cell(str(value)) for value in column.to_pylist()]
