"""Ranking a file's tracks by how likely each needs a person."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.findings import Finding
from grae3dmot.core.io.files import to_json, write_text
from grae3dmot.core.io.outputs import FileKind, claim
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import REVIEWERS
from grae3dmot.evaluation.names import track_name
from grae3dmot.formats import format_at, format_of
from grae3dmot.formats.interface import Format
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.csv_writer import write_csv
from grae3dmot.formats.table.reader import read_table
from grae3dmot.jobs.options import StrPath, heeding, make_source
from grae3dmot.reviewing.detections import with_detections
from grae3dmot.reviewing.findings import findings_of
from grae3dmot.reviewing.paths import commonest
from grae3dmot.reviewing.reviewer import Reviewer

_PAGES = ".html", ".htm"
REVIEW = FileKind("a review", (".csv", ".json", *_PAGES))
_COLUMNS = "sequence track_id class chance fault time_s timestamp_us x y other_track_id reason"


@dataclass
class Review:
    """Scenes with their tracks, and each scene's findings with the likeliest first."""

    scenes: list[Scene]
    tracks: list[Boxes]
    findings: list[list[Finding]]

    @property
    def checked(self) -> int:
        """The number of tracks that have a locked row, and so are not listed."""
        return sum(len(np.unique(boxes.ids[boxes.flagged(LOCKED)])) for boxes in self.tracks)

    def rows(self) -> list[dict[str, Any]]:
        """List the findings of all scenes, likeliest first, as a .csv or .json file holds them."""
        rows = []
        for scene, boxes, findings in zip(self.scenes, self.tracks, self.findings, strict=True):
            ids, tracks = np.unique(boxes.ids, return_inverse=True)
            kinds = commonest(tracks, boxes.classes, len(ids))
            names = {i: scene.class_names[k] for i, k in zip(ids.tolist(), kinds, strict=True)}
            times_s = scene.times_s.tolist()
            for one in findings:
                own, other = (
                    track_name(scene, k) if k >= 0 else None for k in (one.track, one.other)
                )
                when = times_s[one.frame], int(scene.timestamps_us[one.frame])
                what = scene.name, own, names.get(one.track), round(one.chance, 4), one.fault
                values = *what, *when, *(round(v, 3) for v in one.place), other, one.reason
                rows.append(dict(zip(_COLUMNS.split(), values, strict=True)))
        return sorted(rows, key=lambda row: -row["chance"])


@heeding
def review(
    tracks: StrPath,
    output: StrPath | None = None,
    *,
    detections: StrPath | None = None,
    model: StrPath = "default",
    dataset: str | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    poses: StrPath | None = None,
    scene: str | None = None,
    start: float | None = None,
    end: float | None = None,
    force: bool = False,
    **reading: Any,
) -> Review:
    """Rank a file's tracks by how likely each is faulty, and write the list or a player.

    The keywords are the options of `grae review`. It needs no labels.
    """
    path, source = Path(tracks), make_source(root, split, None, poses, detections, **reading)
    format_, span_s = format_of(path, dataset), (start or 0.0, math.inf if end is None else end)
    weights = {"default": REVIEWERS[0], "open": REVIEWERS[1]}.get(str(model), Path(model))
    if not weights.is_file():
        raise GraeError(f"--model {model}: choose default, open or a reviewer's file")
    if output is not None:
        reads, data_sets = [path, source.detections, source.poses, weights], [source.root]
        claimed = claim(Path(output), REVIEW, reads=reads, data_sets=data_sets, force=force)
    results = _read_tracks(format_, path, replace(source, detections=None))
    if source.detections is not None:
        own = format_at(source.detections) or format_
        detected = own.read_boxes(source.detections, source).results
        results = with_detections(results, detected, source.detections)
    scenes, boxes = [one for one, _ in results], [one for _, one in results]
    whole = Review(scenes, boxes, findings_of(scenes, boxes, Reviewer.load(weights)))
    result = _part(whole, scene, span_s, path)
    if output is not None:
        with claimed.writing() as place:
            _write(place, result, path.name, span_s)
    return result


def _read_tracks(format_: Format, path: Path, source: Source) -> list[tuple[Scene, Boxes]]:
    role, read, _ = format_.read_boxes(path, source)
    if role == "detections" and format_.is_tabular:  # its ids may be in a column such as `id`
        table = read_table(path, source, "tracks")
        read = [(scene, scene.detections) for scene in table.scenes.values()]
        for scene, _ in read:
            scene.meta["track_names"] = table.id_names
    results = [(replace(scene, detections=Boxes.of()), boxes) for scene, boxes in read]
    if any((boxes.ids < 0).any() for _, boxes in results):
        raise GraeError(f"{path}: has boxes without an id; if they are detections, run grae track")
    return results


def _part(whole: Review, name: str | None, span_s: tuple[float, float], path: Path) -> Review:
    """Keep one scene or all, and the findings within the span. The chances stay the file's."""
    names, part = [scene.name for scene in whole.scenes], Review([], [], [])
    if name is not None and name not in names:
        raise GraeError(f"{path}: has no scene '{name}'; it has {listing(names) or 'none'}")
    is_shown = span_s == (0, math.inf)
    for scene, boxes, findings in zip(whole.scenes, whole.tracks, whole.findings, strict=True):
        if name in (None, scene.name):
            within = (scene.times_s >= span_s[0]) & (scene.times_s <= span_s[1])
            is_shown |= bool(within.any())
            part.scenes.append(scene)
            part.tracks.append(boxes)
            part.findings.append([one for one in findings if within[one.frame]])
    if not is_shown:
        raise GraeError(f"{path}: no frame lies between --start and --end")
    return part


def _write(path: Path, result: Review, title: str, span_s: tuple[float, float]) -> None:
    if path.suffix.lower() in _PAGES:
        from grae3dmot.viewer.player import write_player

        write_player(
            path, result.scenes, result.tracks, result.findings, title=title, span_s=span_s
        )
    elif path.suffix.lower() == ".json":
        write_text(path, to_json(result.rows()))
    else:
        rows = result.rows()
        write_csv(path, pa.table({k: [row[k] for row in rows] for k in _COLUMNS.split()}), ",")
