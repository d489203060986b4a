"""What the networks read about each row of a track, by name. Never change what a name means.

Most features treat the past and the future alike. Counts and durations are capped, so that an
hour-old track looks like one that training has seen. None names a class, so any classes will do.
"""

import numpy as np

from grae3dmot.tracking.engine.state import LARGE_M, LENGTH
from grae3dmot.tracking.offline import neighbours
from grae3dmot.tracking.offline.lives import Rows, Tracks
from grae3dmot.tracking.offline.recording import (
    Features,
    Recording,
    half_logit,
    squashed,
    unit,
)
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.sightings import Sightings

_NEAR_S, _FAR_S = 0.6, 2.5
_LOOK_S = np.array([-6.0, -3, -1.5, 1.5, 3, 6])  # when else the ego might have seen a place


def row_features(
    tracks: Tracks, rows: Rows, seen: Sightings, around: np.ndarray, recording: Recording
) -> Features:
    """`seen` holds each row's nearest sighting, and `around` its neighbours."""
    runs, now = Runs(tracks.lengths), recording.times_s[rows.frames]
    own, hit = runs.tracks, rows.detected * 1.0
    unturn, ray = seen.headings.conj(), recording.rays(rows.centres, rows.frames)
    axis = runs.fading((hit * seen.headings**2).view(float).reshape(-1, 2), now, _NEAR_S).sum(0)
    resize = np.log(seen.sizes / tracks.sizes[own])
    offset, speed = (seen.centres - rows.centres) * hit, abs(rows.velocities)
    confidences = half_logit(seen.confidences)
    before, after = runs.nearest(rows.detected)

    # Each of these is read at the nearest detection, around the row, and over the whole life.
    signals = {
        "worth": (confidences[:, 0] + confidences[:, 1]) / 2,
        "rank": seen.ranks * 4 - 2,
        "score": half_logit(seen.scores),
        "offset": np.arcsinh(abs(offset) * 8) - 1,
        "resize": np.arcsinh(abs(resize) @ np.full(3, 6.0)) - 1,
        "turn": np.arcsinh(abs(np.angle(axis.view(complex)[:, 0] * unturn**2)) * 8),
        "speed": np.arcsinh(speed * 2),
        "range": np.minimum(abs(ray), 80) / 20,
    }
    columns = np.column_stack([*signals.values(), np.ones(len(rows))]) * hit[:, None]
    columns = np.column_stack([columns, np.ones(len(rows))])
    features: Features = recording.features | signals
    for name, memory_s in (("near", _NEAR_S), ("far", _FAR_S)):
        sides = runs.fading(columns, now, memory_s)
        sums = sides[0] + sides[1]
        means = (sums[:, :-2] / (sums[:, -2:-1] + 1e-12)).T
        features |= {f"{name}_{key}": mean for key, mean in zip(signals, means, strict=True)}
        past, future = sides[:, :, -2] * -np.expm1(-recording.step_s / memory_s) * 3
        features[f"{name}_least_presence"] = np.minimum(past, future).clip(max=4)
        features[f"{name}_most_presence"] = np.maximum(past, future).clip(max=4)
    sums = runs.sum(np.column_stack([columns, around * hit[:, None]]))
    hits = sums[:, len(signals)]
    names = *signals, "", "", *neighbours.NAMES
    life = {key: total / hits for key, total in zip(names, sums.T, strict=True) if key}
    life |= _life(tracks, rows, seen, runs, hits, recording)
    features |= {f"life_{key}": value.astype(np.float32)[own] for key, value in life.items()}

    bearing, large = unit(ray) * recording.has_ego, tracks.sizes[own, LENGTH] > LARGE_M
    place = runs.mean(seen.centres, hit * (seen.worth + 0.01))[own]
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
        **dict(zip(neighbours.NAMES, around.T, strict=True)),
    }


def _life(
    tracks: Tracks, rows: Rows, seen: Sightings, runs: Runs, hits: np.ndarray, recording: Recording
) -> dict[str, np.ndarray]:
    """A value for each track."""
    times_s, hit = recording.times_s, rows.detected * 1.0
    ends = np.array([runs.first, runs.last])
    frames, centres = seen.frames[ends], seen.centres[ends]
    weights = hit * (seen.worth + 0.01)
    place = runs.mean(seen.centres, weights)
    spread = (seen.centres - place[runs.tracks]) * seen.headings.conj()
    nearest_m = -runs.max(-abs(recording.rays(seen.centres, seen.frames)))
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
        "mean_worth": tracks.worth * 4 - 2,
        "best_worth": half_logit(runs.max(seen.worth)),
        "best_rank": -np.log(1.01 - runs.max(seen.ranks)) / 2,
        "mean_score": tracks.scores * 4 - 2,
        "best_score": half_logit(runs.max(seen.scores)),
        "class_share": (1 - tracks.class_shares) * 5,
        "spread_along": np.arcsinh(runs.mean(abs(spread.real), weights).clip(max=30) * 8) / 2,
        "spread_across": np.arcsinh(runs.mean(abs(spread.imag), weights).clip(max=30) * 8) / 2,
        "travel": np.arcsinh(abs(centres[1] - centres[0]).clip(max=50)) / 2,
        "nearest": np.minimum(nearest_m, 80) / 20,
        "passed_by": np.arcsinh((nearest_m - passed_m).clip(0) / 4),
        "least_edge": edge.min(0) * 2,
        "most_edge": edge.max(0) * 2,
        **dict(zip(("length", "width", "height"), np.log(tracks.sizes).T, strict=True)),
    }
