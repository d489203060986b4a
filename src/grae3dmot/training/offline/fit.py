"""The four networks in turn, each on the results of those before it."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.boxes import Boxes, Columns
from grae3dmot.core.terms import Terms
from grae3dmot.models.perceptron import Perceptron
from grae3dmot.tracking.offline.linking import Links
from grae3dmot.tracking.offline.lives import TrackRows, TrackSummaries
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.refiner import (
    Layers,
    Refiner,
    as_matrix,
    batches_of,
    linked_tracklets,
    perceptron,
)
from grae3dmot.tracking.offline.smoothing import FIRST_OUTPUTS, SmootherInputs, smoothed_boxes
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.offline.tracklets import agreed_tracklets
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.offline.examples import Example
from grae3dmot.training.offline.networks import Rng, classifier, mean_of, tensor, trained
from grae3dmot.training.offline.smoothing_loss import smoothing_loss
from grae3dmot.training.offline.targets import Truth, link_targets, match_targets, truth_of

_TRACKS_PER_STEP = 64
_CLASS_BALANCE = 0.4  # a class's rows are weighted by its count of right ones to minus this
# Real data has few objects and fewer detectors, which the confidence would learn by heart. So it is
# the mean of small networks that read no exact size, and half of which read no detector statistics.
_SIZES = "life_(length|width|height)"
_UNREAD_BY_MEMBER = ["has_ego|drift", "has_ego|drift|usual_.*"] * 2
# The passes are less sure of new data than of their training data, so these get noise.
_FROM_PASSES = "(?!usual|.*class).*worth|(lower|higher)_confidence"
_PASS_NOISE = 0.4  # its standard deviation, in half logits


@dataclass
class ClipRows:
    """One clip's rows, track by track."""

    clip: Clip
    merge_classes: bool
    spans: Spans
    x: np.ndarray
    boxes: Boxes  # not yet placed; the scores are the passes' confidence
    inputs: SmootherInputs
    truth: Truth


@dataclass
class ScoredRows(Columns):
    """What the confidence and the presence learn from."""

    x: np.ndarray
    classes: np.ndarray
    closeness: np.ndarray  # to the matched label, from 1 down to 0 for none
    weights: np.ndarray  # for the confidence
    presence_weights: np.ndarray


def fit_refiner(
    examples: list[Example], trained_on: list[str], terms: Terms, seed: int, steps: int = 2500
) -> Refiner:
    """Train all four networks. Those for links and presence take twice the `steps`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    link_names, links = fit_links(examples, steps, rng)
    names, clips = clip_rows(examples, links, link_names)
    smoothing = fit_smoothing(clips, steps, rng)
    scored = ScoredRows.concatenate([_scored(clip, smoothing) for clip in clips])
    confidence, presence = fit_scores(scored, names, _SIZES, steps, rng, _FROM_PASSES)
    return Refiner(
        link_features=link_names,
        row_features=names,
        trained_on=trained_on,
        terms=terms,
        links=links,
        smoothing=smoothing,
        confidence=confidence,
        presence=presence,
    )


def fit_links(examples: list[Example], steps: int, rng: Rng) -> tuple[list[str], Layers]:
    """Train the network that links tracklets, and give its features' names and its layers."""
    inputs, targets, names = [], [], []
    for example in examples:
        tracklets = agreed_tracklets(example.seen, example.recording)
        links = Links(tracklets, example.recording)
        for features in links.features():
            names = list(features)
            inputs.append(as_matrix(features, names).astype(np.float16, order="C"))
        targets.append(link_targets(example.clip, tracklets, links))
    same, weights = np.concatenate(targets, axis=1)
    return names, classifier(
        np.concatenate(inputs), same, weights, width=64, decay=0.1, steps=2 * steps, rng=rng
    )


def clip_rows(
    examples: list[Example], links: Layers, link_names: list[str]
) -> tuple[list[str], list[ClipRows]]:
    """Link each example's tracklets, and give the names of the features and each clip's rows."""
    clips, names = [], []
    for example in examples:
        clip, recording = example.clip, example.recording
        tracklets = linked_tracklets(example.seen, recording, links, link_names)
        least_score = 0.1 if clip.rules.get("trust_scores") else 0.4
        batches = list(batches_of(tracklets, recording, least_score))
        names = list(batches[0].features)
        x = [as_matrix(b.features, names).astype(np.float16, order="C") for b in batches]
        tracks = TrackSummaries.concatenate([batch.tracks for batch in batches])
        rows = TrackRows.concatenate([batch.rows for batch in batches])
        seen = Observations.concatenate([batch.seen for batch in batches])
        spans = Spans(tracks.lengths)
        boxes = Boxes.of(
            np.zeros((len(rows), 7)),
            classes=tracks.classes[spans.tracks],
            scores=seen.confidences,
            frames=rows.frames,
            flags=clip.detections.flags[seen.rows],
            sources=np.where(rows.detected, 0, -1),
        )
        inputs = SmootherInputs.concatenate([batch.inputs for batch in batches])
        truth = Truth.concatenate([truth_of(clip, batch) for batch in batches])
        clips.append(
            ClipRows(clip, recording.merge_classes, spans, np.concatenate(x), boxes, inputs, truth)
        )
    return names, clips


def fit_smoothing(clips: list[ClipRows], steps: int, rng: Rng) -> Layers:
    """Train the network that weighs rows for the smoother, on tracks that follow an object."""
    followed = []
    for clip in clips:
        real = clip.spans.mean(clip.truth.known, clip.boxes.sources >= 0) >= 0.4
        chosen = np.flatnonzero(real & (clip.spans.mean(clip.boxes.scores) > 0.1))
        followed += [(clip, slice(clip.spans.first[k], clip.spans.last[k] + 1)) for k in chosen]
    sample = np.concatenate([clip.x[rows] for clip, rows in followed[:: len(followed) // 3000 + 1]])
    network = Perceptron(tensor(sample), 64, torch.tensor(FIRST_OUTPUTS))

    def loss() -> Tensor:
        drawn = [followed[k] for k in rng.integers(len(followed), size=_TRACKS_PER_STEP)]
        boxes = Boxes.concatenate([clip.boxes[rows] for clip, rows in drawn])
        return smoothing_loss(
            network(tensor(np.concatenate([clip.x[rows] for clip, rows in drawn]))),
            SmootherInputs.concatenate([clip.inputs[rows] for clip, rows in drawn]),
            Truth.concatenate([clip.truth[rows] for clip, rows in drawn]),
            Spans(np.array([rows.stop - rows.start for _, rows in drawn])),
            np.where(boxes.sources >= 0, 1, 0.4) * (0.3 + boxes.scores),
        )

    return trained(network, loss, steps, rate=5e-3, decay=0.1)


def _scored(clip: ClipRows, smoothing: Layers) -> ScoredRows:
    outputs = perceptron(smoothing, clip.x.astype(np.float32))
    boxes = clip.boxes.with_(geometry=smoothed_boxes(clip.inputs, outputs, clip.spans)[0])
    return scored_rows(clip.clip, clip.x, boxes, clip.spans, clip.merge_classes)


def scored_rows(
    clip: Clip, x: np.ndarray, boxes: Boxes, spans: Spans, merge_classes: bool
) -> ScoredRows:
    """Match placed boxes, which lie track by track, to the labels, and weigh each row."""
    detected = boxes.sources >= 0
    scores = boxes.scores * np.where(detected, 1, 0.3)
    boxes = boxes.with_(scores=scores, ids=spans.tracks)
    closeness, counted = match_targets(clip, boxes, merge_classes)
    real = (spans.mean(closeness > 0, detected * counted) > 0.3)[spans.tracks]
    telling = (0.25 + spans.max(scores)[spans.tracks]) * np.where(detected, 1, 0.4)
    weights = np.array([counted * telling, counted * real * (2 - detected)], np.float32)
    return ScoredRows(x, boxes.classes, closeness, *weights)


def fit_scores(
    rows: ScoredRows, names: list[str], sizes: str, steps: int, rng: Rng, noisy: str = ""
) -> tuple[Layers, Layers]:
    """Train the confidence and the presence. The pattern `sizes` matches the names of the features
    that are exact sizes, and `noisy` those that get noise."""
    x, classes, right = rows.x, rows.classes, rows.closeness > 0
    weights = rows.weights * np.bincount(classes, right).clip(1)[classes] ** -_CLASS_BALANCE

    def named(pattern: str) -> list[bool]:
        return [bool(re.fullmatch(pattern, name)) for name in names]

    noise = _PASS_NOISE * np.array(named(noisy))
    members = [
        classifier(
            x,
            right,
            weights,
            width=24,
            decay=1.0,
            steps=steps,
            rng=rng,
            unread=named(f"{sizes}|{unread}"),
            noise=noise,
        )
        for unread in _UNREAD_BY_MEMBER
    ]
    presence = classifier(
        x,
        rows.closeness,
        rows.presence_weights,
        width=32,
        decay=0.3,
        steps=2 * steps,
        rng=rng,
        unread=named(sizes),
    )
    return mean_of(members), presence
