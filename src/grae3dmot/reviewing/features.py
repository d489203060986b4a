"""What the network reads of each track. Weights list these names, so never change a meaning."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.names import canonical_class
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, yaw_of
from grae3dmot.reviewing.evidence import (
    FAR_M,
    NEAR_M,
    Continuations,
    Ranks,
    continuations_of,
    neighbours_of,
    support_of,
    swap_gains,
)
from grae3dmot.reviewing.paths import Paths
from grae3dmot.tracking.offline.recording import Features

_KNOWN_CLASSES = ("car", "pedestrian", "bicycle", "motorcycle", "truck", "bus", "trailer")
_BRIEF_S = 1.2  # many tracks as short as this are the mark of a file with many false ones
_STRONG_SHARE = 0.75  # a file's best detections are strong, up to this share of its tracks' rows


class Usual:
    """What is usual in a whole file, against which each of its tracks is measured."""

    def __init__(self, scenes: Sequence[Scene], tracks: Sequence[Boxes]) -> None:
        self.track_ranks, self.detection_ranks = (
            Ranks(tracks),
            Ranks([s.detections for s in scenes]),
        )
        pairs = list(zip(scenes, tracks, strict=True))
        sizes: dict[str, list[np.ndarray]] = {}
        for scene, boxes in pairs:
            for kind in np.unique(boxes.classes):
                own = boxes.geometry[boxes.classes == kind, 3:6]
                sizes.setdefault(scene.class_names[kind], []).append(own)
        self.sizes = {name: np.median(np.concatenate(own), 0) for name, own in sizes.items()}
        rows, count = sum(map(len, tracks)), len(self.detection_ranks)
        self.strong_rank = 1 - _STRONG_SHARE * (min(rows / count, 1) if rows and count else 1)
        lives_s = [
            np.unique(boxes.ids, return_counts=True)[1] * scene.times_s[-1] / len(scene)
            for scene, boxes in pairs
            if len(boxes)
        ]
        self.brief_share = np.mean(np.concatenate(lives_s) < _BRIEF_S) if lives_s else 0.0
        ranges_m = np.concatenate([abs(rays_of(*pair)) for pair in pairs])
        self.reach_m = max(np.quantile(ranges_m, 0.99), 1) if len(ranges_m) else 1


def rays_of(scene: Scene, boxes: Boxes) -> np.ndarray:
    """Give the boxes' centres from the ego, on the world's axes; zeros without poses."""
    if scene.poses is None:
        return np.zeros(len(boxes), complex)
    return as_complex(boxes.geometry) - as_complex(scene.poses[:, :2, 3])[boxes.frames]


class Evidence:
    """All that is measured of a scene's T tracks, for the network and for the reasons."""

    def __init__(self, scene: Scene, tracks: Boxes, usual: Usual) -> None:
        self.paths = paths = Paths(scene, tracks)
        self.usual, self.neighbours = usual, neighbours_of(paths)
        self.earlier, self.later = continuations_of(paths, -1), continuations_of(paths, 1)
        self.support = support_of(paths, scene.detections)
        self.ranks = usual.track_ranks(paths.boxes.scores)
        self.sizes = paths.spans.mean(paths.boxes.geometry[:, 3:6])
        self.usual_sizes = np.array([usual.sizes[scene.class_names[k]] for k in paths.classes])
        self.durations_s = paths.times_s[paths.spans.last] - paths.times_s[paths.spans.first]
        self.forward_mps = (paths.velocities / paths.headings).real
        # For each row: the time since the track's last detected one, and its change of velocity.
        seen = np.where(paths.boxes.sources >= 0, np.arange(len(tracks)), 0)
        before = np.append(0, np.maximum.accumulate(seen)[:-1])
        self.last_seen = np.maximum(before, paths.spans.first[paths.spans.tracks])
        self.unseen_s = (paths.times_s - paths.times_s[self.last_seen] - paths.step_s).clip(0)
        self.swerve_mps = _swerves(paths, 1)
        self.swap_gain_m = swap_gains(paths, self.neighbours).clip(0)

    def features(self) -> Features:
        """Give each feature as (T,), or as one number for all."""
        features = _of_life(self) | _of_scores(self) | _of_motion(self) | _of_shape(self)
        features |= _of_crowd(self) | _of_ego(self) | _of_detections(self)
        return (
            features | _of_link(self, self.earlier, "earlier") | _of_link(self, self.later, "later")
        )


def _swerves(paths: Paths, strides: int) -> np.ndarray:
    rows, before, after = np.arange(len(paths.boxes)), paths.moved(-strides), paths.moved(strides)
    change = abs(paths.velocity(rows, after) - paths.velocity(before, rows))
    return change * (before < rows) * (rows < after)


def _log(values: np.ndarray, least: float) -> np.ndarray:
    return np.log1p(values / least)


def _of_life(e: Evidence) -> Features:
    paths, spans = e.paths, e.paths.spans
    detected = paths.boxes.sources >= 0
    seen_s = spans.sum(detected) * paths.step_s
    return {
        "step": np.log(np.clip(paths.step_s, 0.1, 0.5)),
        "duration": _log(e.durations_s.clip(max=20), 0.5),
        "seen": _log(seen_s.clip(max=20), 0.5),
        "one_row": spans.lengths == 1,
        "seen_share": (seen_s / (e.durations_s + paths.step_s)).clip(max=1),
        "predicted_share": spans.mean(~detected),
        "longest_gap": _log(spans.max(e.unseen_s).clip(max=10), 0.5),
        "since_start": _log(paths.times_s[spans.first].clip(max=4), 0.5),
        "until_end": _log((paths.scene.times_s[-1] - paths.times_s[spans.last]).clip(max=4), 0.5),
        "usual_brief_share": np.sqrt(e.usual.brief_share),
        "usual_seen_share": min(seen_s.sum() / (e.durations_s + paths.step_s).sum(), 1),
    }


def _of_scores(e: Evidence) -> Features:
    spans, odds = e.paths.spans, logit(e.ranks.clip(0.01, 0.99))
    mean = spans.mean(odds)
    return {
        "has_scores": e.usual.track_ranks.vary,
        "rank": mean,
        "top_rank": spans.max(odds),
        "least_rank": -spans.max(-odds),
        "first_rank": odds[spans.first],
        "last_rank": odds[spans.last],
        "rank_spread": spans.mean(abs(odds - mean[spans.tracks])),
        "low_share": spans.mean(e.ranks < 0.15),
    }


def _of_motion(e: Evidence) -> Features:
    paths, spans = e.paths, e.paths.spans
    speeds, local = abs(paths.velocities), paths.velocities / paths.headings
    turns = paths.headings / paths.headings[paths.moved(-1)]
    leaps_m = abs(paths.centres - paths.centres[e.last_seen]) * (e.unseen_s > paths.step_s / 2)
    return {
        "speed": _log(spans.mean(speeds), 0.2),
        "top_speed": _log(spans.max(speeds), 0.2),
        "net_speed": _log(abs(paths.velocity(spans.first, spans.last)), 0.2),
        "forward": np.arcsinh(spans.mean(local.real) / 0.2),
        "forward_share": spans.sum(local.real) / spans.sum(speeds + 0.1),
        "reversing_share": spans.mean(local.real < -0.5),
        "sideways": _log(spans.mean(abs(local.imag)), 0.1),
        "most_sideways": _log(spans.max(abs(local.imag)), 0.1),
        "swerve": _log(spans.mean(e.swerve_mps), 0.1),
        "most_swerve": _log(spans.max(e.swerve_mps), 0.1),
        "most_slow_swerve": _log(spans.max(_swerves(paths, 3)), 0.1),
        "usual_swerve": _log(np.median(e.swerve_mps), 0.1),
        "leap": _log(spans.max(leaps_m), 0.3),
        "turning": _log(spans.mean(abs(np.angle(turns**2))), 0.03),
        "flip_share": spans.mean(turns.real < 0),
        "most_turn": spans.max(abs(np.angle(turns))),
        "swap_gain": _log(spans.max(e.swap_gain_m), 0.3),
        "swerve_peak": _log(spans.max(e.swerve_mps) / (spans.mean(e.swerve_mps) + 0.1), 1),
        "steady_heading": abs(spans.mean(paths.headings)),
    }


def _of_shape(e: Evidence) -> Features:
    paths, spans, geometry = e.paths, e.paths.spans, e.paths.boxes.geometry
    names = np.array(list(map(canonical_class, paths.scene.class_names)))[paths.classes]
    oddness = np.log(e.sizes / e.usual_sizes).clip(-1, 1)
    each = np.array(list(e.usual.sizes.values()))
    least_oddness = abs(np.log(e.sizes[:, None] / each).clip(-1, 1)).sum(2).min(1)
    resizes = abs(np.log(geometry[:, 3:6] / e.sizes[spans.tracks])).sum(1)
    return {f"is_{name}": names == name for name in _KNOWN_CLASSES} | {
        "length": np.log(e.sizes[:, 0].clip(0.3, 20)),
        "odd_length": oddness[:, 0],
        "odd_width": oddness[:, 1],
        "odd_height": oddness[:, 2],
        "oddness": abs(oddness).sum(1),
        "fits_other_class": abs(oddness).sum(1) - least_oddness,
        "resizing": _log(spans.mean(resizes), 0.05),
        "other_class_share": spans.mean(paths.boxes.classes != paths.classes[spans.tracks]),
        "one_class": len(e.usual.sizes) == 1,
    }


def _of_crowd(e: Evidence) -> Features:
    paths, spans, (rows, apart_m, overlap) = e.paths, e.paths.spans, e.neighbours
    alike = (rows >= 0) & (paths.boxes.classes[rows] == paths.boxes.classes[:, None])
    alike_m = np.where(alike, apart_m, FAR_M).min(1)
    closeness = np.exp(-apart_m / NEAR_M) * (rows >= 0)
    lives = np.log(spans.lengths)[spans.tracks]
    facing = (paths.headings[rows] / paths.headings[:, None]).real
    return {
        "nearest": _log(spans.mean(apart_m[:, 0]), 0.3),
        "nearest_alike": _log(spans.mean(alike_m), 0.3),
        "least_alike": _log(-spans.max(-alike_m), 0.3),
        "alike_at_first": _log(alike_m[spans.first], 0.3),
        "alike_at_swerve": _log(alike_m[paths.peak(e.swerve_mps)], 0.3),
        "alike_at_gap": _log(alike_m[paths.peak(e.unseen_s)], 0.3),
        "crowding": spans.mean((closeness * alike).sum(1)),
        "close_time": _log(spans.sum(alike_m < NEAR_M) * paths.step_s, 1).clip(max=3),
        "overlap": np.sqrt(spans.mean(overlap).clip(0)),
        "most_overlap": spans.max(overlap),
        "outranked": spans.mean(closeness[:, 0] * (e.ranks[rows[:, 0]] - e.ranks)),
        "outlived": spans.mean(closeness[:, 0] * (lives[rows[:, 0]] - lives)),
        "rank_around": spans.mean(((e.ranks[rows] - 0.5) * (rows >= 0)).mean(1)),
        "facing_alike": spans.mean((facing * alike * e.ranks[rows]).sum(1)),
        "parallel": spans.mean(((2 * facing**2 - 1) * alike).sum(1)),
    }


def _of_ego(e: Evidence) -> Features:
    paths, spans, poses = e.paths, e.paths.spans, e.paths.scene.poses
    rays = rays_of(paths.scene, paths.boxes)
    ahead = 0 * rays if poses is None else np.exp(-1j * yaw_of(poses))[paths.boxes.frames]
    ranges, facing = (abs(rays) / e.usual.reach_m).clip(max=1.2), paths.headings * ahead
    return {
        "has_ego": poses is not None,
        "range": spans.mean(ranges),
        "least_range": -spans.max(-ranges),
        "range_m": _log(spans.mean(abs(rays)).clip(max=150), 5),
        "parallax": _log(abs(np.angle(rays[spans.last] * rays[spans.first].conj() + 1e-9)), 0.1),
        "first_range": ranges[spans.first],
        "last_range": ranges[spans.last],
        "off_road": _log(spans.mean(abs((rays * ahead).imag)).clip(max=50), 3),
        "facing_with_ego": spans.mean(facing.real),
        "along_road": spans.mean((facing**2).real),
        "facing_away": spans.mean((paths.headings * rays.conj()).real / (abs(rays) + 1)),
    }


def _of_link(e: Evidence, link: Continuations, name: str) -> Features:
    spans, others, found = e.paths.spans, link.tracks, link.tracks >= 0
    back = e.later if link is e.earlier else e.earlier
    return {
        f"{name}_fit": np.sqrt(link.fit),
        f"{name}_gap": np.arcsinh(link.gap_s.clip(max=20)),
        f"{name}_miss": _log(link.miss_m, 0.5),
        f"{name}_is_mutual": found & (back.tracks[others] == np.arange(len(spans))),
        f"{name}_is_alike": found & (e.paths.classes[others] == e.paths.classes),
        f"{name}_rank": found * spans.mean(e.ranks)[others],
        f"{name}_duration": found * _log(e.durations_s[others].clip(max=20), 0.5),
        f"{name}_resize": found * abs(np.log(e.sizes[others] / e.sizes)).sum(1).clip(max=1),
    }


def _of_detections(e: Evidence) -> Features:
    paths, spans, (own, rival) = e.paths, e.paths.spans, e.support
    given, has = paths.scene.detections, own >= 0
    padded = Boxes.concatenate([given, Boxes.of(np.ones(7))])  # which row -1 stands for
    ranks = np.append(e.usual.detection_ranks(given.scores), 0)
    strength = -np.log(1.01 - ranks)  # a detector's boxes are mostly weak, so the top is stretched
    ours, theirs, boxes = strength[own] * has, strength[rival] * (rival >= 0), padded[own]
    facing = (np.exp(1j * boxes.geometry[:, 6]) / paths.headings).real
    offsets, rays = as_complex(boxes.geometry) - paths.centres, rays_of(paths.scene, paths.boxes)
    off_m, deep_m = abs(offsets), abs((offsets * rays.conj()).real) / (abs(rays) + 0.1)
    sizes = np.log(boxes.geometry[:, 3:6])
    resizes = abs(sizes - spans.mean(sizes, has)[spans.tracks]).sum(1)
    return {
        "detections": len(given) > 0,
        "detections_per_row": _log(np.minimum(len(given) / len(own), 10), 1),
        "detected_share": spans.mean(has),
        "detected_strength": spans.mean(ours, has),
        "detected_most": spans.max(ours),
        "detected_sum": _log(spans.sum(ours).clip(0) * paths.step_s, 0.5).clip(max=5),
        "detected_usual": ours.mean(),
        "detected_facing": spans.mean(facing, has * (ours + 0.1)),
        "detected_against": np.sqrt(spans.mean(facing < 0, has)),
        "detected_askew": _log(spans.mean(1 - facing**2, has).clip(0), 0.01),
        "detected_off": _log(spans.mean(off_m, has), 0.05),
        "detected_depth_off": _log(spans.mean(deep_m, has), 0.05),
        "detected_most_off": _log(spans.max(off_m * has), 0.05),
        "detected_resizing": _log(spans.mean(resizes, has), 0.05),
        "detected_rival_share": spans.mean(rival >= 0),
        "detected_rival": spans.mean(theirs),
        "detected_rival_wins": spans.mean(theirs > ours),
        "detected_rival_ratio": spans.sum(theirs) / (spans.sum(ours + theirs) + 0.1),
    }
