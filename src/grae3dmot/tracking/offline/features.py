"""What the networks read about each row of a track, by name. Never change what a name means.

Most features treat the past and the future alike. Counts and durations are capped, so that an
hour-old track looks like one that training has seen. None names a class, so any classes will do.
Stored files fix the names and scales. In them, "worth" is the passes' mean confidence.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scalars import squared
from grae3dmot.tracking.engine.nms import is_riding, on_one_level
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, WIDTH
from grae3dmot.tracking.offline.lives import TrackRows, TrackSummaries
from grae3dmot.tracking.offline.passes import BACKWARD, FORWARD, Observations
from grae3dmot.tracking.offline.recording import (
    Features,
    Recording,
    half_logit,
    squashed,
    unit,
)
from grae3dmot.tracking.offline.spans import Spans

_NEAR_S, _FAR_S = 0.6, 2.5  # the memories of the means around a row
_LOOK_S = np.array([-6.0, -3, -1.5, 1.5, 3, 6])  # when else the ego might have seen a place
_REACH_M = 6.0  # of neighbours
# A row's claim on its place.
CLAIM = np.dtype(
    [
        *((name, complex) for name in ("centre", "heading")),
        *((name, np.int64) for name in ("frame", "class_id", "role")),
        *((name, np.float32) for name in ("z", "confidence", "rank", "score")),
        ("sizes", np.float32, 3),
    ],
    align=True,
)
# Each is the most among a row's neighbours. The first three grow with the place that is shared.
_NEIGHBOURS = np.dtype(
    [
        ("worth", np.float32),
        ("lead", np.float32),  # in the track's mean rank
        ("score", np.float32),  # the neighbour's share of both tracks' mean scores
        ("near", np.float32),
    ]
)


def row_features(
    tracks: TrackSummaries,
    rows: TrackRows,
    seen: Observations,
    around: dict[str, np.ndarray],
    recording: Recording,
) -> Features:
    """Describe each row. `seen` holds its nearest observation, and `around` its neighbours."""
    spans, now = Spans(tracks.lengths), recording.times_s[rows.frames]
    own, hit = spans.tracks, rows.detected * 1.0
    unturn, ray = seen.headings.conj(), recording.rays(rows.centres, rows.frames)
    axis = spans.fading((hit * seen.headings**2).view(float).reshape(-1, 2), now, _NEAR_S).sum(0)
    resize = np.log(seen.sizes / tracks.sizes[own])
    offset, speed = (seen.centres - rows.centres) * hit, abs(rows.velocities)
    confidences = half_logit(seen.pass_confidences)
    before, after = spans.nearest(rows.detected)

    # Each of these is read at the nearest detection, around the row, and over the whole life.
    signals = {
        "worth": (confidences[:, FORWARD] + confidences[:, BACKWARD]) / 2,
        "rank": seen.ranks * 4 - 2,
        "score": half_logit(seen.scores),
        "offset": np.arcsinh(abs(offset) * 8) - 1,
        "resize": np.arcsinh(abs(resize) @ np.full(3, 6.0)) - 1,
        "turn": np.arcsinh(abs(np.angle(axis.view(complex)[:, 0] * unturn**2)) * 8),
        "speed": np.arcsinh(speed * 2),
        "range": np.minimum(abs(ray), 80) / 20,
    }
    features: Features = recording.features | signals
    detected = {key: signal * hit for key, signal in signals.items()} | {"hits": hit}
    for name, memory_s in (("near", _NEAR_S), ("far", _FAR_S)):
        sides = _by_name(partial(spans.fading, times_s=now, memory_s=memory_s), detected)
        sums = {key: past + future for key, (past, future) in sides.items()}
        features |= {f"{name}_{key}": sums[key] / (sums["hits"] + 1e-12) for key in signals}
        past, future = sides["hits"] * -np.expm1(-recording.step_s / memory_s) * 3
        features[f"{name}_least_presence"] = np.minimum(past, future).clip(max=4)
        features[f"{name}_most_presence"] = np.maximum(past, future).clip(max=4)
    totals = _by_name(spans.sum, detected | {key: value * hit for key, value in around.items()})
    hits = totals.pop("hits")
    life = {key: total / hits for key, total in totals.items()}
    life |= _life(tracks, rows, seen, spans, hits, recording)
    features |= {f"life_{key}": value.astype(np.float32)[own] for key, value in life.items()}

    bearing, large = unit(ray) * recording.has_ego, tracks.sizes[own, LENGTH] > LARGE_M
    place = spans.mean(seen.centres, hit * (seen.confidences + 0.01))[own]
    unseen_s = abs(now - recording.times_s[seen.frames])
    surprise = seen.velocities - rows.velocities
    return features | {
        "detected": hit,
        "outside": (before == after) & ~rows.detected,
        "unseen": np.arcsinh(unseen_s * 3),
        "gap": np.arcsinh(now[after] - now[before]),
        "lower_confidence": np.minimum(*confidences.T),
        "higher_confidence": np.maximum(*confidences.T),
        "nearness": np.exp(-abs(ray) / 8) * 3 * recording.has_ego,
        "range_change": np.arcsinh(abs(ray) - abs(recording.rays(seen.centres, seen.frames))) / 2,
        "beyond": np.tanh(recording.beyond_m(rows.centres, rows.frames, large) / 4) * 2,
        "aspect": abs((bearing * unturn).imag),
        "length_change": np.arcsinh(resize[:, LENGTH] * 10),
        "passes_differ": np.arcsinh(abs(np.diff(seen.tracked_centres)[:, 0]) * 4),
        "speeds_differ": np.arcsinh(abs(np.diff(seen.tracked_velocities)[:, 0])),
        "has_velocity": ~np.isnan(surprise),
        "velocity_error": np.arcsinh(np.nan_to_num(abs(surprise)) * 2),
        "detected_speed": np.arcsinh(np.nan_to_num(abs(seen.velocities)) * 2),
        **squashed("offset", offset * unturn, 0.1),
        **squashed("velocity", rows.velocities * unturn, 0.3),
        **squashed("from_middle", (rows.centres - place) * unturn, 0.2),
        **around,
    }


def _by_name(
    function: Callable[[np.ndarray], np.ndarray], columns: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Apply a function to all (N,) columns at once, which is faster than one at a time."""
    results = function(np.column_stack(list(columns.values())))
    return dict(zip(columns, np.moveaxis(results, -1, 0), strict=True))


def _life(
    tracks: TrackSummaries,
    rows: TrackRows,
    seen: Observations,
    spans: Spans,
    hits: np.ndarray,
    recording: Recording,
) -> dict[str, np.ndarray]:
    """A value for each track."""
    times_s, hit = recording.times_s, rows.detected * 1.0
    ends = np.array([spans.first, spans.last])
    frames, centres = seen.frames[ends], seen.centres[ends]
    weights = hit * (seen.confidences + 0.01)
    place = spans.mean(seen.centres, weights)
    spread = (seen.centres - place[spans.tracks]) * seen.headings.conj()
    nearest_m = -spans.max(-abs(recording.rays(seen.centres, seen.frames)))
    # A real object that the ego comes closer to is seen again; a false one mostly is not.
    others = times_s.searchsorted(times_s[frames[(_LOOK_S > 0) * 1]] + _LOOK_S[:, None])
    others = others.clip(max=len(times_s) - 1)
    passed_m = abs(recording.rays(centres[(_LOOK_S > 0) * 1], others)).min(0)
    # An end is expected where the recording or the detector's range ends.
    large = tracks.sizes[:, LENGTH] > LARGE_M
    edge = np.tanh(recording.beyond_m(centres, frames, large) / 8)
    edge[abs(times_s[frames] - times_s[[0, -1], None]) < 1.5 * recording.step_s] = 0
    return {
        "hits": np.log(np.minimum(hits, 100)) / 2,
        "duration": np.log(np.minimum(np.ptp(times_s[frames], axis=0), 20) + 0.25) / 2,
        "presence": hits / (np.ptp(frames, axis=0) + 1) * 2,
        "mean_worth": tracks.confidences * 4 - 2,
        "best_worth": half_logit(spans.max(seen.confidences)),
        "best_rank": -np.log(1.01 - spans.max(seen.ranks)) / 2,
        "mean_score": tracks.scores * 4 - 2,
        "best_score": half_logit(spans.max(seen.scores)),
        "class_share": (1 - tracks.class_shares) * 5,
        "spread_along": np.arcsinh(spans.mean(abs(spread.real), weights).clip(max=30) * 8) / 2,
        "spread_across": np.arcsinh(spans.mean(abs(spread.imag), weights).clip(max=30) * 8) / 2,
        "travel": np.arcsinh(abs(centres[1] - centres[0]).clip(max=50)) / 2,
        "nearest": np.minimum(nearest_m, 80) / 20,
        "passed_by": np.arcsinh((nearest_m - passed_m).clip(0) / 4),
        "least_edge": edge.min(0) * 2,
        "most_edge": edge.max(0) * 2,
        **dict(zip(("length", "width", "height"), np.log(tracks.sizes).T, strict=True)),
    }


def neighbour_features(
    tracks: TrackSummaries, rows: TrackRows, seen: Observations, recording: Recording
) -> dict[str, np.ndarray]:
    """Describe the other tracks that claim each row's place. An undetected one counts less.

    What is above or below a row makes no claim, and nor does its rider or what it rides.
    """
    order = np.lexsort((rows.centres.real, rows.frames))
    owners, rows = Spans(tracks.lengths).tracks[order], rows[order]
    boxes = np.zeros(len(rows), CLAIM)
    boxes["centre"], boxes["frame"] = rows.centres, rows.frames
    boxes["heading"], boxes["class_id"] = seen.headings[rows.observations], tracks.classes[owners]
    boxes["z"], boxes["sizes"] = seen.z[rows.observations], tracks.sizes[owners]
    boxes["role"] = recording.roles[boxes["class_id"]]
    boxes["confidence"] = tracks.confidences[owners] * np.where(rows.detected, 1, 0.4)
    boxes["rank"] = tracks.ranks[owners] * np.where(rows.detected, 1, 0.6)
    boxes["score"] = tracks.scores[owners] * np.where(rows.detected, 1, 0.6)
    return rival_claims(boxes, order, recording.rules)


def rival_claims(boxes: np.ndarray, rows: np.ndarray, rules: np.ndarray) -> dict[str, np.ndarray]:
    """Give those features in the order of `rows`, for rows of CLAIM that lie by frame, then x."""
    found = np.zeros((len(rows), 2), _NEIGHBOURS)
    _find_neighbours(boxes, rows, rules, found)
    classes = {"own_class": found[:, 0], "other_class": found[:, 1]}
    names = "worth", "lead", "score"
    shared = {f"{whose}_{name}": of[name] for name in names for whose, of in classes.items()}
    return shared | {"own_class_near": classes["own_class"]["near"]}


@kernel
def _find_neighbours(
    boxes: np.ndarray, rows: np.ndarray, rules: np.ndarray, found: np.ndarray
) -> None:
    """Fill `found` at `rows`, for the own class and others. `boxes` lie by frame and then x."""
    for place, box in enumerate(boxes):
        for direction, end in ((1, len(boxes)), (-1, -1)):
            for other_place in range(place + direction, end, direction):
                other = boxes[other_place]
                offset = other.centre - box.centre
                if other.frame != box.frame or abs(offset.real) > _REACH_M:
                    break
                apart = is_riding(box, other) or not on_one_level(box, other, rules[0])
                if apart or squared(offset) > _REACH_M**2:
                    continue
                local = offset * box.heading.conjugate()
                length = box.sizes[LENGTH] + other.sizes[LENGTH]
                width = box.sizes[WIDTH] + other.sizes[WIDTH]
                shared = max(1 - 1.5 * abs(local.real) / length, 0.0)
                shared *= max(1 - 1.5 * abs(local.imag) / width, 0.0)
                score = 3 * min(3 * shared, 1.0) * other.score / (other.score + box.score + 1e-9)
                out = found[rows[place], int(other.class_id != box.class_id)]
                out.worth = max(out.worth, 4 * shared * other.confidence)
                out.lead = max(out.lead, 8 * shared * (other.rank - box.rank + 0.2))
                out.score = max(out.score, score)
                out.near = max(out.near, 3 * other.confidence / (1 + squared(offset) / 2))
