"""The one state update that tracking, the baselines and training all run."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from grae3dmot.core import state
from grae3dmot.core.assignment import best_matching
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.geometry import Z_AND_YAW, as_complex, as_xy, wrap, z_and_yaw_gap
from grae3dmot.core.search import close_pairs
from grae3dmot.core.settings import TrackerSettings
from grae3dmot.core.state import Frame, Pairs, Tracks, Update
from grae3dmot.tracking import motion

_FADE_S = np.array([0.7, 3.0, 3.0])  # of FAST_SCORE, SLOW_SCORE and PRESENCE
_DUPLICATE_M = 2.0


@dataclass
class Scored:
    pairs: Pairs
    affinity: np.ndarray  # (E,)
    features: np.ndarray  # (N, C) m_i
    detail: Any = None  # the scorer's own, for its `refine` and for training


class Scorer(Protocol):
    """The part that differs between trackers."""

    feature_width: int
    refines: bool  # whether `refine` sets the confidence and weighs detected velocities

    def score(self, frame: Frame, tracks: Tracks) -> Scored: ...

    def refine(self, frame: Frame, tracks: Tracks, update: Update, scored: Scored) -> np.ndarray:
        """Adjust the updated tracks in place. Returns the (M, 3) sizes to output."""


@dataclass
class Step:
    """One frame's work."""

    scored: Scored
    earlier_labels: np.ndarray  # of the scored tracks, before they took this frame's detections
    tracks: Tracks
    update: Update
    sizes: np.ndarray


class Engine:
    def __init__(self, scorer: Scorer, settings: TrackerSettings) -> None:
        self.scorer, self.settings = scorer, settings
        self.reset()

    def reset(self) -> None:
        none = np.zeros(0, np.int64)
        features = np.zeros((0, self.scorer.feature_width), np.float32)
        self.tracks = Tracks.start(Boxes.of(), none, none, features)
        self.next_id = 0

    def end_streams(self, ended: np.ndarray) -> None:
        self.tracks = self.tracks[~ended[self.tracks.streams]]

    def advance(self, frame: Frame) -> Step:
        tracks = self._predicted(frame)
        scored = self.scorer.score(frame, tracks)
        matches = self._assign(frame, tracks, scored)
        earlier_labels = tracks.labels.copy()
        update = self._take_matches(frame, tracks, scored, matches)
        tracks, update = self._add_births(frame, tracks, update, scored)
        self._take_velocities(frame, tracks, update)
        if not self.scorer.refines:
            tracks.confidence = self._detector_score(tracks)
        sizes = self.scorer.refine(frame, tracks, update, scored)
        self.tracks = tracks
        return Step(scored, earlier_labels, tracks, update, sizes)

    def output(self, frame: Frame, step: Step) -> Boxes:
        tracks, settings = step.tracks, self.settings
        scores = self._detector_score(tracks)
        scores += (1 - settings.detector_share) * (tracks.confidence - scores)
        missed = tracks.misses > 0
        likely = tracks.confidence >= settings.min_missed_confidence * self.scorer.refines
        rows = np.flatnonzero(
            (tracks.misses <= settings.output_misses)
            & ((tracks.misses <= settings.grace_misses) | likely)
            & (scores >= settings.min_output_score)
            & ~_duplicates(tracks, settings.duplicate_share)
        )
        geometry = tracks.geometry[rows]
        moved = missed[rows] | settings.smooth_boxes
        geometry[moved, :2] = as_xy(tracks.centres[rows[moved]])
        if settings.smooth_boxes:
            geometry[:, 3:6] = step.sizes[rows]
            geometry[:, Z_AND_YAW] += tracks.lag[rows]
        geometry[:, 6] = wrap(geometry[:, 6])
        return Boxes(
            geometry,
            tracks.classes[rows],
            scores[rows],
            as_xy(tracks.velocities[rows]),
            tracks.ids[rows],
            tracks.streams[rows],
            tracks.flags[rows],
            np.append(frame.detections.sources, -1)[step.update.detections[rows]],
        )

    def _detector_score(self, tracks: Tracks) -> np.ndarray:
        return tracks.scores * np.where(tracks.misses > 0, self.settings.missed_score_factor, 1)

    def _predicted(self, frame: Frame) -> Tracks:
        """A copy of the tracks that are still alive, moved to the present."""
        tracks, (frames, seconds) = self.tracks, self.settings.age_limits
        tracks = tracks[
            (tracks.misses < frames)
            & (tracks.unseen_s + frame.steps_s[tracks.streams] <= seconds)
            & ((tracks.misses == 0) | (tracks.confidence >= self.settings.end_confidence))
        ]
        step_s = frame.steps_s[tracks.streams]
        motion.predict(tracks, step_s)
        tracks.unseen_s += step_s
        tracks.age_s += step_s
        return tracks

    def _assign(self, frame: Frame, tracks: Tracks, scored: Scored) -> np.ndarray:
        """The chosen pairs: confident detections first, then the others with the tracks left."""
        settings, boxes = self.settings, frame.detections
        rows = np.flatnonzero(scored.affinity > min(settings.high_affinity, settings.low_affinity))
        track, detection = scored.pairs.tracks[rows], scored.pairs.detections[rows]
        affinity, allowed = scored.affinity[rows], tracks.classes[track] == boxes.classes[detection]
        high = boxes.scores[detection] > settings.high_score
        first = best_matching(
            track, detection, (affinity - settings.high_affinity) * (allowed & high)
        )
        if high.all():
            return rows[first]
        allowed &= ~high & ~np.isin(track, track[first])
        second = best_matching(track, detection, (affinity - settings.low_affinity) * allowed)
        return rows[np.concatenate([first, second])]

    def _take_matches(
        self, frame: Frame, tracks: Tracks, scored: Scored, matches: np.ndarray
    ) -> Update:
        rows, taken = scored.pairs.tracks[matches], scored.pairs.detections[matches]
        boxes, centres = frame.detections[taken], frame.centres[taken]
        update = Update.blank(len(tracks))
        update.detections[rows] = taken
        update.affinity[rows] = scored.affinity[matches]
        update.innovation[rows] = innovation = centres - tracks.centres[rows]
        update.jump[rows] = z_and_yaw_gap(boxes.geometry, tracks.geometry[rows], tracks.lag[rows])
        _remember(frame, tracks, rows, boxes, innovation)
        if self.settings.motion == "kalman":
            update.gains[rows] = motion.correct(tracks, rows, innovation)
        else:
            velocities = motion.displacement_velocity(tracks, rows, centres)
            motion.correct(tracks, rows, innovation)  # the covariance still sizes the gates
            tracks.centres[rows], tracks.velocities[rows] = centres, velocities

        rate = (self.settings.feature_rate * scored.affinity[matches, None]).astype(np.float32)
        tracks.features[rows] += rate * (scored.features[taken] - tracks.features[rows])
        tracks.hits[rows] += 1
        share = np.maximum(1 / tracks.hits[rows], 0.1) * boxes.scores
        share /= np.maximum(tracks.history[rows, state.SEEN_SCORE], 2 * share + 1e-9)
        tracks.sizes[rows] += share[:, None] * (boxes.geometry[:, 3:6] - tracks.sizes[rows])
        tracks.geometry[rows], tracks.scores[rows] = boxes.geometry, boxes.scores
        tracks.labels[rows], tracks.flags[rows] = boxes.ids, boxes.flags
        tracks.misses += 1
        tracks.misses[rows] = tracks.unseen_s[rows] = 0
        return update

    def _add_births(
        self, frame: Frame, tracks: Tracks, update: Update, scored: Scored
    ) -> tuple[Tracks, Update]:
        boxes = frame.detections
        unclaimed = np.append(boxes.scores > self.settings.birth_score, False)
        unclaimed[update.detections] = False
        rows = np.flatnonzero(unclaimed)
        ids = np.arange(self.next_id, self.next_id + len(rows))
        self.next_id += len(rows)
        born = Tracks.start(boxes[rows], frame.kinds[rows], ids, scored.features[rows])
        motion.start(born)
        births = Update.blank(len(rows))
        births.detections = rows
        return Tracks.concatenate([tracks, born]), Update.concatenate([update, births])

    def _take_velocities(self, frame: Frame, tracks: Tracks, update: Update) -> None:
        if self.scorer.refines:
            return
        detected = np.append(frame.velocities, np.nan)[update.detections]
        rows = np.flatnonzero(~np.isnan(detected))
        if self.settings.motion == "kalman":
            motion.correct_velocity(tracks, rows, detected[rows])
        else:
            tracks.velocities[rows] = detected[rows]


def _duplicates(tracks: Tracks, share: float) -> np.ndarray:
    """Which tracks stand beside a far likelier one of their class.

    Second boxes on a person or a bicycle are too small to overlap the first, so NMS keeps them.
    """
    found = np.zeros(len(tracks), bool)
    if share:
        groups = tracks.streams * (tracks.classes.max(initial=0) + 1) + tracks.classes
        own, other, distance = close_pairs(as_xy(tracks.centres), groups, 2 * _DUPLICATE_M)
        bar = share * tracks.confidence[other] * np.exp(-((distance / _DUPLICATE_M) ** 2))
        found[own[tracks.confidence[own] < bar]] = True
    return found


def _remember(
    frame: Frame, tracks: Tracks, rows: np.ndarray, boxes: Boxes, innovation: np.ndarray
) -> None:
    """Bring the running averages up to date; `rows` matched `boxes`."""
    history, last = tracks.history, tracks.geometry[rows]
    now = np.zeros((len(tracks), 3))
    now[rows, :2] = boxes.scores[:, None]
    now[rows, state.PRESENCE] = 1
    step_s = frame.steps_s[tracks.streams, None]
    # A young track's averages are plain means, so that its first frame doesn't dominate.
    rate = np.maximum(-np.expm1(-step_s / _FADE_S), step_s / (tracks.age_s[:, None] + step_s))
    history[:, :3] += rate * (now - history[:, :3])

    matched, hits = history[rows], tracks.hits[rows]
    seen = matched[:, state.SEEN_SCORE]
    seen += np.maximum(1 / (hits + 1), 0.05) * (boxes.scores - seen)
    level = matched[:, state.MEAN_LOGIT]
    level += np.maximum(1 / (hits + 1), 0.15) * (state.score_logit(boxes.scores) - level)
    matched[:, state.BEST_SCORE] = np.maximum(matched[:, state.BEST_SCORE], boxes.scores)
    moved = as_complex(boxes.geometry) - as_complex(last)
    errors = (
        abs(innovation),
        abs(np.sin(boxes.geometry[:, 6] - last[:, 6])),
        abs(np.log(boxes.geometry[:, 3:6] / last[:, 3:6])).sum(1),
        np.fmax(abs(moved - as_complex(boxes.velocities) * tracks.unseen_s[rows]), 0),
    )
    averages = matched[:, state.OFFSET : state.MEAN_LOGIT]
    averages += np.maximum(1 / hits, 0.25)[:, None] * (np.array(errors).T.clip(0, 5) - averages)
    history[rows] = matched
