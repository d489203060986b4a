"""A clip of a cached scene, and the changes that make it a new one."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.geometry import (
    as_complex,
    as_xy,
    make_poses,
    quaternion_from_yaw,
    to_ego,
    yaw_of,
)
from grae3dmot.core.label_motion import label_steps, label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.search import all_pairs
from grae3dmot.datasets.stand_in import BAD, stand_in_velocities
from grae3dmot.training.settings import AugmentSettings

_RATES_HZ = (2, 4, 10, 10, 20)
_CAMERA_HALF_VIEW = np.radians(40)


@dataclass
class Clip:
    times_s: np.ndarray
    ego: np.ndarray  # (F, 3) x, y, yaw
    detections: Boxes  # `sources` holds each one's row in `labels`, or -1
    labels: Boxes
    half_view: float  # labels are complete within this angle of the ego's heading
    knows_ego: bool
    knows_classes: bool = True
    rules: dict[str, bool] = field(default_factory=dict)  # changes to those of the rollout

    @classmethod
    def of(cls, scene: Scene, identities: str) -> "Clip":
        assert scene.labels is not None
        poses = np.tile(np.eye(4), (len(scene), 1, 1)) if scene.poses is None else scene.poses
        return cls(
            scene.times_s,
            np.column_stack([poses[:, :2, 3], yaw_of(poses)]),
            scene.detections.with_(sources=scene.extras[identities]),
            scene.labels,
            _CAMERA_HALF_VIEW if "projection" in scene.extras else np.inf,
            scene.poses is not None,
        )

    def frames(self, chosen: np.ndarray) -> "Clip":
        """The chosen frames in the given order; a frame may repeat."""
        frames, rows = all_pairs(chosen, self.detections.frames)
        label_frames, label_rows = all_pairs(chosen, self.labels.frames)
        moved = np.searchsorted(label_frames, np.arange(len(chosen))) - np.searchsorted(
            self.labels.frames, chosen
        )
        sources = self.detections.sources[rows]
        return replace(
            self,
            times_s=self.times_s[chosen],
            ego=self.ego[chosen],
            detections=self.detections[rows].with_(
                frames=frames, sources=np.where(sources < 0, -1, sources + moved[frames])
            ),
            labels=self.labels[label_rows].with_(frames=label_frames),
        )


def make_clip(
    scene: Clip,
    start: int,
    length: int,
    backwards: bool,
    settings: AugmentSettings,
    rng: np.random.Generator,
) -> Clip:
    def drawn(share: float) -> bool:
        return bool(rng.random() < share)

    # Only fast sensors can be tracked in their own moving frame.
    slow = len(scene.times_s) > 1 and scene.times_s[1] > 0.15
    in_sensor_frame = drawn(settings.sensor_frame / (4 if slow else 1)) and scene.knows_ego
    if ((in_sensor_frame and slow) or drawn(settings.retime)) and len(scene.times_s) > 1:
        rate_hz = 10.0 if in_sensor_frame else float(rng.choice(_RATES_HZ))
        clip = _retimed(scene, start, length, rate_hz, rng)
    else:
        clip = scene.frames(np.arange(start, start + length))
    if backwards:
        clip = clip.frames(np.arange(len(clip.times_s))[::-1])
        clip.times_s = -clip.times_s
        clip.detections.velocities *= -1
    trusted = drawn(settings.benchmark_rules)
    if settings.benchmark_rules:  # now and then only one of the two, as a user may set them
        clip.rules = {"trust_scores": trusted, "merge_classes": trusted == drawn(0.08)}
    if not trusted and drawn(settings.only_real):
        _keep_real(clip, rng)
    if not trusted and drawn(settings.cut_scores) and len(clip.detections):
        cut = np.quantile(clip.detections.scores, rng.uniform(0.1, 0.85))
        clip.detections = clip.detections[clip.detections.scores >= min(cut, 0.5)]
    if clip.knows_ego and drawn(settings.cut_range):
        _cut_range(clip, rng)
    boxes = clip.detections
    if not (abs(boxes.velocities) > 0).any():
        boxes.velocities[:] = np.nan
        if drawn(settings.stand_in_velocity):
            quality = "good" if drawn(0.65) else BAD[rng.integers(len(BAD))]
            boxes.velocities = stand_in_velocities(
                boxes, boxes.sources, clip.labels, clip.times_s, quality, rng
            )
    if drawn(settings.warp_scores):
        boxes.scores = _warped(boxes.scores, trusted, rng)
    if drawn(settings.resize):
        factors = rng.lognormal(0, 0.07, 3)
        for part in (boxes, clip.labels):
            part.geometry[:, 3:6] *= factors
    if drawn(settings.mirror):
        for part in (boxes, clip.labels):
            part.geometry[:, [1, 6]] *= -1
            part.velocities[:, 1] *= -1
        clip.ego[:, 1:] *= -1
    if in_sensor_frame:
        _to_sensor_frame(clip, rng)
    clip.knows_ego &= not (in_sensor_frame or drawn(settings.hide_ego))
    clip.knows_classes = not drawn(settings.hide_classes)
    clip.labels.velocities = as_xy(label_velocities(clip.labels, clip.times_s))
    return clip


def _warped(scores: np.ndarray, trusted: bool, rng: np.random.Generator) -> np.ndarray:
    """A rising function of the scores, as another detector's scale would be."""
    if trusted:
        return expit(logit(scores) * rng.lognormal(0, 0.12) + rng.normal(0, 0.2))
    if rng.random() < 0.6:
        scores = expit(logit(scores) * rng.lognormal(0, 0.55) + rng.normal(0, 1.2))
    if rng.random() < 0.35:
        scores = scores ** rng.lognormal(0.2, 0.8)
    low = rng.uniform(0, 0.8) * (rng.random() < 0.3)
    high = 1 - rng.uniform(0, 0.9) * (1 - low) * (rng.random() < 0.2)
    return low + (high - low) * scores


def _keep_real(clip: Clip, rng: np.random.Generator) -> None:
    """As for a user who tracks labels, or a detector's boxes that somebody has reviewed."""
    labels, boxes = clip.labels, clip.detections
    if rng.random() < 0.5:
        boxes = Boxes.of(labels.geometry, labels.classes, frames=labels.frames, flags=labels.flags)
        boxes = boxes[~labels.flagged(NO_POINTS) | (rng.random() < 0.6)]
        by_object = rng.random(labels.ids.max(initial=0) + 1)[labels.ids[boxes.sources]]
        spread = by_object if rng.random() < 0.4 else rng.random(len(boxes))
        boxes.scores = 1 - spread * rng.uniform(0.1, 0.9) * (rng.random() < 0.7)
    else:
        boxes = boxes[boxes.sources >= 0]
        boxes = boxes[boxes.classes == labels.classes[boxes.sources]]
    clip.detections = boxes


def _cut_range(clip: Clip, rng: np.random.Generator) -> None:
    """Boxes and labels end at a range, which may be shorter for small objects."""
    reach_m, for_small = rng.uniform(40, 56), rng.choice([0.8, 1.0])

    def inside(boxes: Boxes) -> np.ndarray:
        distance = abs(as_complex(boxes.xy - clip.ego[boxes.frames, :2]))
        return distance < reach_m * np.where(boxes.geometry[:, 3] > 3, 1, for_small)

    kept, boxes = inside(clip.labels), clip.detections[inside(clip.detections)]
    rows = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    clip.detections, clip.labels = boxes.with_(sources=rows[boxes.sources]), clip.labels[kept]


def _to_sensor_frame(clip: Clip, rng: np.random.Generator) -> None:
    """As for a user without poses. The sensor swerves, since real drives seldom turn."""
    swerve = rng.exponential(0.15) * np.sin(clip.times_s * rng.uniform(0.4, 1.2) + rng.random() * 7)
    places = np.column_stack([clip.ego[:, :2], np.zeros(len(clip.ego))])
    poses = make_poses(places, quaternion_from_yaw(clip.ego[:, 2] + swerve))
    clip.detections, clip.labels = to_ego(clip.detections, poses), to_ego(clip.labels, poses)
    clip.ego = np.column_stack([np.zeros((len(swerve), 2)), -swerve])


def _retimed(
    scene: Clip, start: int, length: int, rate_hz: float, rng: np.random.Generator
) -> Clip:
    """The scene at another frame rate.

    A slower rate skips frames. For a faster one, each new frame borrows the boxes of a real frame
    on either side, moved along with their labels, so that errors persist and flicker as they do
    at high rates.
    """
    known = scene.times_s
    stride = 1 / (rate_hz * np.median(np.diff(known)))
    if stride > 0.8:
        chosen = np.arange(start, len(known), round(stride))[:length]
        return scene.frames(chosen)
    position = start + rng.random() * max(length * (1 - stride) - 1, 0) + np.arange(length) * stride
    position = position[position <= len(known) - 1]
    times = np.interp(position, np.arange(len(known)), known)
    chosen = np.floor(position + np.clip(rng.normal(0.5, 0.25, len(position)), 0, 0.999)).astype(
        int
    )
    before, after = label_steps(scene.labels, known)
    steps = np.nan_to_num(
        [np.where(np.isnan(a), b, a) for a, b in ((before, after), (after, before))]
    )
    clip = replace(scene, labels=scene.labels.with_(sources=np.arange(len(scene.labels))))
    clip = clip.frames(np.minimum(chosen, len(known) - 1))
    ahead = (times - clip.times_s)[clip.labels.frames]
    shift = steps[(ahead > 0).astype(int), clip.labels.sources] * ahead
    clip.labels.geometry[:, :2] += as_xy(shift)
    boxes = clip.detections
    jitter = rng.normal(0, 0.04, (len(boxes), 2)) * (1.5 - boxes.scores[:, None])
    boxes.geometry[:, :2] = as_xy(
        as_complex(boxes.xy + jitter) + np.append(shift, 0)[boxes.sources]
    )
    boxes.geometry[:, 3:6] *= rng.lognormal(0, 0.01, (len(boxes), 3))
    boxes.scores = expit(logit(boxes.scores) + rng.normal(0, 0.15, len(boxes)))
    path = scene.ego[:, 0], scene.ego[:, 1], np.unwrap(scene.ego[:, 2])
    clip.ego = np.column_stack([np.interp(times, known, column) for column in path])
    clip.times_s = times
    return clip
