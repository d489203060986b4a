"""From the passes' sightings to the final rows. Training runs the same steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_xy
from grae3dmot.tracking.offline.features import row_features
from grae3dmot.tracking.offline.joining import Joins
from grae3dmot.tracking.offline.judge import Judge, Layers, as_matrix, chances, perceptron
from grae3dmot.tracking.offline.lives import Rows, Tracks, lives_of
from grae3dmot.tracking.offline.neighbours import neighbours_of
from grae3dmot.tracking.offline.pieces import Pieces, sure_pieces
from grae3dmot.tracking.offline.recording import Features, Recording
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.shaping import Evidence, evidence_of, shaped
from grae3dmot.tracking.offline.sightings import Sightings

_BATCH_ROWS = 4000  # bounds the memory of features, however long the recording is
HOPELESS = 0.1  # of the least score; a track to which the passes never gave this is not judged
_PRESENT = 0.45  # a row beyond the detections must be expected within about a metre


class Batch(NamedTuple):
    """Some whole tracks."""

    tracks: Tracks
    runs: Runs
    rows: Rows
    seen: Sightings  # each row's nearest
    features: Features
    evidence: Evidence


def hindsight(seen: Sightings, recording: Recording, judge: Judge, least_score: float) -> Boxes:
    """Track by track. The `sources` are rows of the scene's detections."""
    pieces = joined(sure_pieces(seen, recording), recording, judge.joins, judge.join_features)
    parts, count = [Boxes.of()], 0
    for batch in batches_of(pieces, recording, HOPELESS * least_score):
        runs, rows, x = batch.runs, batch.rows, as_matrix(batch.features, judge.row_features)
        geometry, velocities = shaped(batch.evidence, perceptron(judge.shapes, x), runs)
        scores = chances(judge.confidence, x)
        kept = (scores >= least_score) & (rows.detected | (chances(judge.presence, x) >= _PRESENT))
        kept |= runs.between(kept) & (scores >= least_score / 2)  # so that no track flickers
        boxes = Boxes.of(
            geometry,
            batch.tracks.classes[runs.tracks],
            scores,
            as_xy(velocities),
            count + runs.tracks,
            rows.frames,
            sources=np.where(rows.detected, batch.seen.rows, -1),
        )
        parts.append(boxes[kept])
        count += len(runs)
    boxes = Boxes.concatenate(parts)
    return boxes.with_(ids=np.cumsum(np.diff(boxes.ids, prepend=-1) != 0) - 1)


def joined(pieces: Pieces, recording: Recording, layers: Layers, names: list[str]) -> Pieces:
    joins = Joins(pieces, recording)
    parts = [chances(layers, as_matrix(features, names)) for features in joins.features()]
    return joins.made(np.concatenate(parts)) if parts else pieces


def batches_of(pieces: Pieces, recording: Recording, least_worth: float) -> Iterator[Batch]:
    seen, runs = pieces
    if not (kept := runs.max(seen.worth) >= least_worth).any():
        return
    pieces = Pieces(seen[kept[runs.tracks]], Runs(runs.lengths[kept]))
    all_tracks, all_rows = lives_of(pieces, recording)
    around = neighbours_of(all_tracks, all_rows, pieces.seen)
    for some_tracks, some_rows in Runs(all_tracks.lengths).batches(_BATCH_ROWS):
        tracks, rows = all_tracks[some_tracks], all_rows[some_rows]
        seen = pieces.seen[rows.sightings]
        features = row_features(tracks, rows, seen, around[some_rows], recording)
        evidence = evidence_of(tracks, rows, seen, recording)
        yield Batch(tracks, Runs(tracks.lengths), rows, seen, features, evidence)
