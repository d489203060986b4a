"""The four networks in turn, each on the results of those before it."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.terms import Terms
from grae3dmot.models.perceptron import Perceptron
from grae3dmot.tracking.offline.hindsight import HOPELESS, batches_of, joined
from grae3dmot.tracking.offline.joining import Joins
from grae3dmot.tracking.offline.judge import Judge, Layers, as_matrix, perceptron
from grae3dmot.tracking.offline.pieces import sure_pieces
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.shaping import FIRST_OUTPUTS, Evidence, shaped
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.offline.examples import Example
from grae3dmot.training.offline.networks import Rng, classifier, mean_of, tensor, trained
from grae3dmot.training.offline.shape_loss import shape_loss
from grae3dmot.training.offline.targets import Truth, join_targets, truth_of, verdicts

_TRACKS_PER_STEP = 64
# Real data has few objects and fewer detectors, which the confidence would learn by heart. So it is
# the mean of small networks that read no exact size, and half of which read no recording's habits.
_SIZES = "life_(length|width|height)"
_UNREAD_BY_MEMBER = [f"{_SIZES}|has_ego|drift", f"{_SIZES}|has_ego|drift|usual_.*"] * 2
# The passes are less sure of new data than of their training data, so these get noise.
_FROM_PASSES = "(?!usual|.*class).*worth|(lower|higher)_confidence"


@dataclass
class Judged:
    """One clip's rows, track by track."""

    clip: Clip
    runs: Runs
    x: np.ndarray
    boxes: Boxes  # not yet placed; the scores are the passes' confidence
    evidence: Evidence
    truth: Truth


def fit_judge(
    examples: list[Example], trained_on: list[str], terms: Terms, seed: int, steps: int = 2500
) -> Judge:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    join_names, joins = fit_joins(examples, steps, rng)
    names, clips = judged_rows(examples, joins, join_names)
    shapes = fit_shapes(clips, steps, rng)
    confidence, presence = fit_scores(clips, shapes, names, steps, rng)
    return Judge(join_names, names, trained_on, terms, joins, shapes, confidence, presence)


def fit_joins(examples: list[Example], steps: int, rng: Rng) -> tuple[list[str], Layers]:
    inputs, targets, names = [], [], []
    for example in examples:
        pieces = sure_pieces(example.seen, example.recording)
        joins = Joins(pieces, example.recording)
        for features in joins.features():
            names = list(features)
            inputs.append(as_matrix(features, names).astype(np.float16, order="C"))
        targets.append(join_targets(example.clip, pieces, joins))
    same, weights = np.concatenate(targets).T
    return names, classifier(np.concatenate(inputs), same, weights, 64, 0.1, 2 * steps, rng)


def judged_rows(
    examples: list[Example], joins: Layers, join_names: list[str]
) -> tuple[list[str], list[Judged]]:
    clips, names = [], []
    for example in examples:
        clip, recording, parts = example.clip, example.recording, []
        pieces = joined(sure_pieces(example.seen, recording), recording, joins, join_names)
        least_worth = HOPELESS * (0.1 if clip.rules.get("trust_scores") else 0.4)
        for batch in batches_of(pieces, recording, least_worth):
            names, rows = list(batch.features), batch.rows
            boxes = Boxes.of(
                np.zeros((len(rows), 7)),
                batch.tracks.classes[batch.runs.tracks],
                batch.seen.worth,
                frames=rows.frames,
                flags=clip.detections.flags[batch.seen.rows],
                sources=np.where(rows.detected, 0, -1),
            )
            x = as_matrix(batch.features, names).astype(np.float16, order="C")
            parts.append((batch.runs.lengths, x, boxes, batch.evidence, truth_of(clip, batch)))
        if parts:
            lengths, inputs, *tables = zip(*parts, strict=True)
            whole = (table[0].concatenate(table) for table in tables)
            clips.append(
                Judged(clip, Runs(np.concatenate(lengths)), np.concatenate(inputs), *whole)
            )
    return names, clips


def fit_shapes(clips: list[Judged], steps: int, rng: Rng) -> Layers:
    """On the tracks that follow an object."""
    followed = []
    for clip in clips:
        real = clip.runs.mean(clip.truth.known, clip.boxes.sources >= 0) >= 0.4
        chosen = np.flatnonzero(real & (clip.runs.mean(clip.boxes.scores) > 0.1))
        followed += [(clip, slice(clip.runs.first[k], clip.runs.last[k] + 1)) for k in chosen]
    sample = np.concatenate([clip.x[rows] for clip, rows in followed[:: len(followed) // 3000 + 1]])
    network = Perceptron(tensor(sample), 64, torch.tensor(FIRST_OUTPUTS))

    def loss() -> Tensor:
        drawn = [followed[k] for k in rng.integers(len(followed), size=_TRACKS_PER_STEP)]
        boxes = Boxes.concatenate([clip.boxes[rows] for clip, rows in drawn])
        return shape_loss(
            network(tensor(np.concatenate([clip.x[rows] for clip, rows in drawn]))),
            Evidence.concatenate([clip.evidence[rows] for clip, rows in drawn]),
            Truth.concatenate([clip.truth[rows] for clip, rows in drawn]),
            Runs(np.array([rows.stop - rows.start for _, rows in drawn])),
            np.where(boxes.sources >= 0, 1, 0.4) * (0.3 + boxes.scores),
        )

    return trained(network, loss, steps, 5e-3, 0.1)


def fit_scores(
    clips: list[Judged], shapes: Layers, names: list[str], steps: int, rng: Rng
) -> tuple[Layers, Layers]:
    """The confidence and the presence."""
    columns = []
    for clip in clips:
        runs, detected = clip.runs, clip.boxes.sources >= 0
        geometry, _ = shaped(clip.evidence, perceptron(shapes, clip.x.astype(np.float32)), runs)
        scores = clip.boxes.scores * np.where(detected, 1, 0.3)
        boxes = clip.boxes.with_(geometry=geometry, scores=scores, ids=runs.tracks)
        closeness, counted = verdicts(clip.clip, boxes).T
        real = (runs.mean(closeness > 0, detected * counted) > 0.3)[runs.tracks]
        telling = (0.25 + runs.max(scores)[runs.tracks]) * np.where(detected, 1, 0.4)
        weights = counted * telling, counted * real * (2 - detected)
        columns.append(np.column_stack([closeness, *weights, boxes.classes]).astype(np.float32))
    x = np.concatenate([clip.x for clip in clips])
    closeness, weights, presence_weights, classes = np.concatenate(columns).T
    right, classes = closeness > 0, classes.astype(int)
    weights = weights * np.bincount(classes, right).clip(1)[classes] ** -0.4

    def named(pattern: str) -> list[bool]:
        return [bool(re.fullmatch(pattern, name)) for name in names]

    noise = 0.4 * np.array(named(_FROM_PASSES))
    members = [
        classifier(x, right, weights, 24, 1.0, steps, rng, named(unread), noise)
        for unread in _UNREAD_BY_MEMBER
    ]
    presence = classifier(x, closeness, presence_weights, 32, 0.3, 2 * steps, rng, named(_SIZES))
    return mean_of(members), presence
