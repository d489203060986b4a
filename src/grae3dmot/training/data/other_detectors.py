"""Changes that make one detector's boxes look like another's.

Users bring detectors that training has never seen, so each clip draws its own habits.
"""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.settings import AugmentSettings

Rng = np.random.Generator


def change_detector(clip: Clip, settings: AugmentSettings, rng: Rng) -> None:
    """Draw each kind of detector error with its chance, and apply it to the clip in place."""
    if rng.random() < settings.one_class and len(clip.labels):
        kept = rng.choice(clip.labels.classes)
        clip.detections = clip.detections[clip.detections.classes == kept]
        clip.keep_labels(clip.labels.classes == kept)
    if rng.random() < settings.only_real:
        _keep_real(clip, rng)
    # Boxes that are all real, as in many simulated scenes, stay so.
    if 20 * (clip.detections.sources < 0).sum() > len(clip.detections):
        if rng.random() < settings.blur:
            _blur(clip, rng)
        if rng.random() < settings.echoes:
            _add_echoes(clip, rng)
        if cut := rng.random() < settings.cut_scores:
            _cut_scores(clip, rng)
        # A cut leaves few false boxes of our detectors, but that needn't hold for others.
        if rng.random() < settings.phantoms * (1 if cut else 0.3):
            _add_phantoms(clip, rng)
    if rng.random() < settings.gaps:
        _add_gaps(clip, rng)


def warp_scores(clip: Clip, mildly: bool, rng: Rng) -> None:
    """By a rising function, as another scale would."""
    scores = clip.detections.scores
    if mildly:
        scores = expit(logit(scores) * rng.lognormal(0, 0.12) + rng.normal(0, 0.2))
    else:
        if rng.random() < 0.6:
            scores = expit(logit(scores) * rng.lognormal(0, 0.55) + rng.normal(0, 1.2))
        if rng.random() < 0.35:
            scores = scores ** rng.lognormal(0.2, 0.8)
        low = rng.uniform(0, 0.8) * (rng.random() < 0.35)
        high = 1 - rng.uniform(0, 0.9) * (1 - low) * (rng.random() < (0.45 if low else 0.2))
        scores = low + (high - low) * scores
    clip.detections.scores = scores


def _cut_scores(clip: Clip, rng: Rng) -> None:
    """As a user does who has filtered the boxes."""
    boxes = clip.detections
    if len(boxes):
        cut = np.quantile(boxes.scores, rng.uniform(0.1, 0.85))
        clip.detections = boxes[boxes.scores >= min(cut, 0.5)]


def _keep_real(clip: Clip, rng: Rng) -> None:
    """As for a user who tracks labels, or a detector's boxes that somebody has reviewed."""
    labels, boxes = clip.labels, clip.detections
    if rng.random() < 0.6:
        boxes = Boxes.of(labels.geometry, labels.classes, frames=labels.frames, flags=labels.flags)
        boxes = boxes[~labels.flagged(NO_POINTS) | (rng.random() < 0.6)]
        by_object = rng.random(labels.ids.max(initial=0) + 1)[labels.ids[boxes.sources]]
        spread = by_object if rng.random() < 0.4 else rng.random(len(boxes))
        boxes.scores = 1 - spread * rng.uniform(0.1, 0.9) * (rng.random() < 0.7)
    else:
        boxes = boxes[boxes.sources >= 0]
        boxes = boxes[boxes.classes == labels.classes[boxes.sources]]
    clip.detections = boxes


def _add_gaps(clip: Clip, rng: Rng) -> None:
    """Objects go unseen for a moment, however well they were seen before."""
    clip.detections = clip.detections[ndtr(_drift(clip, rng)) > rng.uniform(0, 0.12)]


def _add_phantoms(clip: Clip, rng: Rng) -> None:
    """Some weakly detected objects lose their labels, and so become false boxes that persist."""
    boxes, count = clip.detections, clip.labels.ids.max(initial=0) + 1
    found = boxes[boxes.sources >= 0]
    ids = clip.labels.ids[found.sources]
    seen = np.bincount(ids, minlength=count)
    mean = np.bincount(ids, found.scores, count) / np.maximum(seen, 1)
    rank = np.searchsorted(np.sort(found.scores), mean) / max(len(found), 1)
    chance = rng.uniform(0.4, 1.2) * (1 - rank / rng.uniform(0.2, 0.55)) * (seen > 0)
    clip.keep_labels((rng.random(count) >= chance)[clip.labels.ids])


def _blur(clip: Clip, rng: Rng) -> None:
    """A worse detector: errors that last a while, in depth above all, and less telling scores."""
    boxes, rays = clip.detections, _rays(clip)
    spread = rng.uniform(0.05, 0.35) * (0.3 + abs(rays) / 25) * (1.4 - boxes.scores)
    error = rng.uniform(1, 3) * _drift(clip, rng) + 1j * _drift(clip, rng)
    boxes.geometry[:, :2] += as_xy(spread * error * np.exp(1j * np.angle(rays)))
    boxes.geometry[:, 6] += rng.uniform(0, 0.15) * _drift(clip, rng)
    boxes.scores = expit(logit(boxes.scores) + rng.uniform(0, 0.6) * _drift(clip, rng))


def _add_echoes(clip: Clip, rng: Rng) -> None:
    """Weaker boxes beside the real ones, as from a heat map's next cells or other depths."""
    boxes, rays, parts = clip.detections, np.exp(1j * np.angle(_rays(clip))), [clip.detections]
    large = boxes.geometry[:, 3] > 2.5
    chance = rng.uniform(0.2, 0.9) * np.where(large, rng.uniform(0, 0.4), 1) * boxes.scores**0.5
    spread, loss, round_ = rng.uniform(0.4, 1.2), rng.uniform(0.3, 1.3), rng.random()
    for _ in range(rng.integers(1, 6)):
        offset = _drift(clip, rng) + 1j * _drift(clip, rng) * np.where(large, 0.15, round_)
        offset *= spread + 0.4 / (abs(offset) + 1e-9)
        geometry = boxes.geometry.copy()
        geometry[:, :2] += as_xy(offset * rays * geometry[:, 3])
        geometry[:, 3:6] *= rng.lognormal(0, 0.03, (len(boxes), 3))
        geometry[:, 6] += rng.normal(0, 0.1, len(boxes))
        scores = expit(logit(boxes.scores) - loss * abs(offset) * rng.gamma(4, 0.25, len(boxes)))
        echoes = boxes.with_(geometry=geometry, scores=scores, sources=np.full(len(boxes), -1))
        shown = ndtr(_drift(clip, rng)) < chance
        parts.append(echoes[shown & (scores >= boxes.scores.min(initial=1))])
    clip.detections = Boxes.concatenate(parts).in_frame_order()


def _rays(clip: Clip) -> np.ndarray:
    return as_complex(clip.detections.xy - clip.ego[clip.detections.frames, :2])


def _drift(clip: Clip, rng: Rng) -> np.ndarray:
    """Standard normal noise for each box, part of which its object keeps for about a second."""
    boxes, step_s = clip.detections, np.ptp(clip.times_s) / len(clip.times_s)
    ids = clip.objects
    kept, lasting = np.exp(-step_s / rng.uniform(0.5, 3)), rng.uniform(0.4, 0.95)
    noise = rng.normal(size=(len(clip.times_s), ids.max(initial=0) + 1))
    noise[1:] *= np.sqrt(1 - kept**2)
    slow = lfilter([1], [1, -kept], noise, axis=0)[boxes.frames, ids]
    fresh = rng.normal(size=len(boxes))
    return np.where(ids < 0, fresh, lasting * slow + np.sqrt(1 - lasting**2) * fresh)
