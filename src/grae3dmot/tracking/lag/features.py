"""What the networks read about a track at the due frame, by name. Never change what a name means.

The time that the window reaches ahead is a feature, so one set of networks serves every lag and the
end of a stream. No feature names a class, or depends on a user's thresholds for the output.
"""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import arcsinh, clip, half_logit, is_known, norm
from grae3dmot.tracking.calibration.detector import ray_to
from grae3dmot.tracking.engine.state import (
    CLASS_SLOTS,
    HEIGHT,
    LARGE_M,
    LENGTH,
    PERSISTENCE,
    RANK,
    RARITY,
    WIDTH,
    Row,
    typed,
)
from grae3dmot.tracking.lag.lives import Lives
from grae3dmot.tracking.lag.proposals import ACROSS, ALONG, PROPOSALS
from grae3dmot.tracking.offline.features import CLAIM, rival_claims

# Each signal is read at the detections before and after the due frame, and as a mean on each side.
# The due frame's own detection is on both.
_SIGNALS = (
    *("confidence", "score", "rank", "rarity", "persistence", "affinity", "overlap"),
    *("offset", "surprise", "resize", "turn"),
)
_READINGS = "before", "after", "past", "future"
_BEFORE, _AFTER, _PAST, _FUTURE = range(4)
_OWN = (
    *("has_ego", "log_step", "ahead", "frames_ahead", "stream_age", "learned_confidence"),
    *("trusted_scores", "merged_classes", "equal_scores", "usual_along", "usual_across"),
    *("usual_resize", "usual_persistence", "detected", "born", "has_next", "since", "until"),
    *("past_presence", "future_presence", "future_hits", "lost_for", "due_confidence"),
    *("last_confidence", "newest_confidence", "best_confidence", "best_rank", "hits", "age"),
    *("presence", "endurance", "newest_hits", "newest_presence", "mean_strength", "mean_offset"),
    *("class_share", "class_change", "facing", "length", "width", "height", "range", "nearness"),
    *("range_change", "beyond", "aspect", "speed", "slip", "speed_change", "spread"),
    *("has_velocity", "velocity_error", "detected_speed"),
)
_SIZES_OF = [f"proposal_{k}_{axis}" for k in range(PROPOSALS) for axis in ("along", "across")]
_RIVALS = [
    *(f"{whose}_class_{name}" for name in ("worth", "lead", "score") for whose in ("own", "other")),
    "own_class_near",
]
FEATURES = [*_OWN, *_SIZES_OF, *(f"{r}_{s}" for r in _READINGS for s in _SIGNALS), *_RIVALS]
_ROW = np.dtype(
    [
        *((name, np.float32) for name in _OWN),
        ("proposals", np.float32, (PROPOSALS, 2)),
        ("signals", np.float32, (len(_READINGS), len(_SIGNALS))),
        *((name, np.float32) for name in _RIVALS),
    ]
)


def features_of(
    window: Lives, places: np.ndarray, proposals: np.ndarray, stream: np.ndarray, rules: np.ndarray
) -> np.ndarray:
    """Describe each track, as (T, FEATURES). `stream` is the due frame's."""
    rows, claims = _described(window, places, proposals, stream, rules)
    x = typed(rows, np.dtype(np.float32)).reshape(len(rows), -1)
    order = places["centre"].real.argsort()
    rivals = rival_claims(typed(claims, CLAIM).take(order), order, rules)
    for column, name in enumerate(_RIVALS, -len(_RIVALS)):
        x[:, column] = rivals[name]
    return x


@kernel
def _described(
    window: Lives, places: np.ndarray, proposals: np.ndarray, streams: np.ndarray, rules: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows, claims = np.zeros(len(places), _ROW), np.zeros(len(places), CLAIM)
    for row, life in enumerate(window.lives):
        x, place, due = rows[row], places[row], window.moments[life.due]
        track, newest = window.tracks[due.row], window.tracks[life.newest]
        _describe_stream(x, window.times_s, streams[0], rules[0])
        _describe_detections(x, life, window)
        _describe_track(x, life, track, newest)
        _describe_place(x, place, track, newest, streams[0])
        for k in range(PROPOSALS):
            for axis in (ALONG, ACROSS):
                x.proposals[k, axis] = _saturating(abs(proposals[row, k, axis]), 0.3)
        _claim(claims[row], place, newest, life, due.detected)
    return rows, claims


@step
def _describe_stream(x: Row, times_s: np.ndarray, stream: Row, rules: Row) -> None:
    step_s = (times_s[-1] - times_s[0]) / (len(times_s) - 1) if len(times_s) > 1 else stream.step_s
    x.log_step = math.log(4 * clip(step_s, 0.05, 1.0)) if step_s else 0.0
    x.ahead, x.stream_age = arcsinh(2 * times_s[-1]), arcsinh(min(stream.age_s, 5.0))
    x.frames_ahead = math.log(1 + min(times_s[-1] / (step_s + 1e-9), 50.0))
    x.has_ego, x.equal_scores = is_known(stream.ego), stream.best_score == stream.lowest_score
    x.learned_confidence, x.trusted_scores = rules.refines, rules.trust_scores
    x.merged_classes, x.usual_persistence = rules.merge_classes, 2 * stream.weakest_persistence
    x.usual_along, x.usual_across = stream.jitter.along_ray, stream.jitter.across_ray
    x.usual_resize = stream.jitter.length


@step
def _describe_detections(x: Row, life: Row, window: Lives) -> None:
    """A side without a detection repeats the nearest one that there is."""
    due, newest = window.moments[life.due], window.tracks[life.newest]
    track, past, future, best = window.tracks[due.row], 0, 0, 0.0
    x.since, x.until = arcsinh(3 * track.unseen_s), arcsinh(3 * window.times_s[-1])
    for index in range(life.first, life.stop):
        moment = window.moments[index]
        if not moment.detected:
            continue
        seen = window.tracks[moment.row]
        signals = _signals(seen, newest, window.centres[index])
        past, future = past + (index <= life.due), future + (index >= life.due)
        if index > life.due and not x.has_next:
            x.has_next, x.until = 1.0, arcsinh(3 * moment.time_s)
        for k, signal in enumerate(signals):
            if index <= life.due or past + future == 1:
                x.signals[_BEFORE, k] = signal
                x.signals[_PAST, k] += (signal - x.signals[_PAST, k]) / max(past, 1)
            if future <= 1:
                x.signals[_AFTER, k] = signal
            x.signals[_FUTURE, k] += (signal - x.signals[_FUTURE, k]) / max(future, 1)
        best, x.best_rank = max(best, seen.confidence), max(x.best_rank, signals[2] + 2)
    if not past + future:
        for k, signal in enumerate(_signals(track, newest, track.last.centre)):
            for reading in range(len(_READINGS)):
                x.signals[reading, k] = signal
    earlier = 0
    for time_s in window.times_s:
        earlier += time_s < 0
    x.past_presence = 2 * past / (earlier + 1)
    x.future_presence = 2 * future / (len(window.times_s) - earlier)
    x.future_hits, x.detected = math.log(1 + min(future, 30)), due.detected
    x.best_confidence = half_logit(max(best, track.seen_confidence))
    lost_s = window.times_s[-1] - window.moments[life.stop - 1].time_s + newest.unseen_s
    x.lost_for = arcsinh(3 * lost_s)


@step
def _signals(track: Row, newest: Row, path: complex) -> tuple[float, ...]:
    """The _SIGNALS of a track's last detection."""
    box, resize = track.last, 0.0
    for axis in (LENGTH, WIDTH):
        resize += abs(box.sizes[axis] - newest.sizes[axis]) / (box.sizes[axis] + newest.sizes[axis])
    return (
        half_logit(track.seen_confidence),
        half_logit(box.score),
        4 * box.readings[RANK] - 2,
        3 * box.readings[RARITY],
        3 * box.readings[PERSISTENCE],
        2 * clip(track.affinity, 0.0, 1.0),
        4 * box.overlap,
        _saturating(norm(box.centre - path), 0.3),
        _saturating(norm(track.innovation), 0.7),
        _saturating(resize, 0.1),
        _saturating(abs(track.yaw_jump), 0.15),
    )


@step
def _saturating(size: float, usual: float) -> float:
    return 3 * size / (size + usual)


@step
def _describe_track(x: Row, life: Row, track: Row, newest: Row) -> None:
    x.born, x.due_confidence = life.is_born, half_logit(track.confidence)
    x.last_confidence = half_logit(life.last_confidence)
    x.newest_confidence = half_logit(newest.seen_confidence)
    x.hits, x.newest_hits = math.log(min(track.hits, 100)) / 2, math.log(min(newest.hits, 100)) / 2
    x.age, x.presence = arcsinh(min(track.age_s, 15.0)), 2 * track.last_presence
    x.endurance, x.newest_presence = 3 * track.endurance, 2 * newest.presence
    x.mean_strength, x.mean_offset = 4 * newest.mean_strength, _saturating(newest.mean_offset, 0.5)
    most = votes = 0.0
    for slot in range(CLASS_SLOTS):
        most, votes = max(most, newest.class_votes[slot]), votes + newest.class_votes[slot]
    x.class_share, x.class_change = 5 * (1 - most / votes), track.last.class_id != newest.class_id
    x.facing, x.spread = newest.facing / 4, _saturating(math.sqrt(track.position_variance), 1.0)
    x.length, x.width = math.log(newest.sizes[LENGTH]), math.log(newest.sizes[WIDTH])
    x.height = math.log(newest.sizes[HEIGHT])


@step
def _describe_place(x: Row, place: Row, track: Row, newest: Row, stream: Row) -> None:
    range_m, local = norm(ray_to(place, stream)), place.velocity * place.heading.conjugate()
    x.range, x.nearness = min(range_m, 80.0) / 20, 3 * math.exp(-range_m / 8) * x.has_ego
    x.range_change = arcsinh(clip(range_m - newest.last.range_m, -50.0, 50.0)) / 2
    if x.has_ego:
        reach_m = stream.reach_m[int(newest.sizes[LENGTH] > LARGE_M)]
        x.beyond = 2 * math.tanh((range_m - reach_m) / 4)
    x.aspect = abs((place.ray * place.heading.conjugate()).imag)
    x.speed, x.slip = arcsinh(2 * min(abs(local.real), 50.0)), _saturating(abs(local.imag), 1.0)
    x.speed_change = _saturating(norm(newest.velocity - track.velocity), 1.0)
    if is_known(track.last.velocity):
        x.has_velocity, x.detected_speed = 1.0, _saturating(norm(track.last.velocity), 1.0)
        x.velocity_error = _saturating(norm(track.last.velocity - place.velocity), 1.0)


@step
def _claim(claim: Row, place: Row, newest: Row, life: Row, detected: bool) -> None:
    """As in the offline mode, a track that is not detected claims its place less."""
    claim.centre, claim.heading, claim.z = place.centre, place.heading, place.z
    claim.class_id, claim.role = newest.class_id, newest.last.role
    claim.confidence = (newest.seen_confidence + life.last_confidence) * (0.5 if detected else 0.3)
    claim.rank = newest.mean_strength * (1.0 if detected else 0.6)
    claim.score = newest.last.score * (1.0 if detected else 0.6)
    for axis in range(3):
        claim.sizes[axis] = place.sizes[axis]
