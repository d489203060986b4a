"""A clip of a cached scene, and the changes that make it a new one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.geometry import as_complex, as_xy, make_poses, quaternion_from_yaw, to_ego
from grae3dmot.core.identities import label_steps, label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.search import all_pairs
from grae3dmot.core.settings import AugmentSettings
from grae3dmot.core.state import ego_rows
from grae3dmot.datasets.stand_in import BAD, stand_in_velocities

_RATES_HZ = (2, 4, 10, 10, 20)


@dataclass
class Clip:
    times_s: np.ndarray
    ego: np.ndarray  # (F, 3)
    detections: Boxes  # `sources` holds each one's row in `labels`, or -1
    labels: Boxes
    neighbours: np.ndarray  # (N, K) counted within the frame
    knows_classes: bool = True

    @classmethod
    def of(cls, scene: Scene, identities: str) -> "Clip":
        assert scene.labels is not None
        return cls(
            scene.times_s,
            ego_rows(scene.poses, len(scene)),
            scene.detections.with_(sources=scene.extras[identities]),
            scene.labels,
            scene.extras["neighbours"],
        )

    def frames(self, chosen: np.ndarray) -> "Clip":
        """The chosen frames in the given order; a frame may repeat."""
        frames, rows = all_pairs(chosen, self.detections.frames)
        label_frames, label_rows = all_pairs(chosen, self.labels.frames)
        moved = np.searchsorted(label_frames, np.arange(len(chosen))) - np.searchsorted(
            self.labels.frames, chosen
        )
        sources = self.detections.sources[rows]
        return Clip(
            self.times_s[chosen],
            self.ego[chosen],
            self.detections[rows].with_(
                frames=frames, sources=np.where(sources < 0, -1, sources + moved[frames])
            ),
            self.labels[label_rows].with_(frames=label_frames),
            self.neighbours[rows],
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
    in_sensor_frame = drawn(settings.sensor_frame) and bool(np.isfinite(scene.ego).all())
    if (in_sensor_frame or drawn(settings.retime)) and len(scene.times_s) > 1:
        rate_hz = 10.0 if in_sensor_frame else float(rng.choice(_RATES_HZ))
        clip = _retimed(scene, start, length, rate_hz, rng)
    else:
        clip = scene.frames(np.arange(start, start + length))
    if backwards:
        clip = clip.frames(np.arange(len(clip.times_s))[::-1])
        clip.times_s = -clip.times_s
        clip.detections.velocities *= -1
    boxes = clip.detections
    if not (abs(boxes.velocities) > 0).any():
        boxes.velocities[:] = np.nan
        if drawn(settings.stand_in_velocity):
            quality = "good" if drawn(0.65) else BAD[rng.integers(len(BAD))]
            boxes.velocities = stand_in_velocities(
                boxes, boxes.sources, clip.labels, clip.times_s, quality, rng
            )
    if drawn(settings.warp_scores):
        boxes.scores = expit(logit(boxes.scores) * rng.lognormal(0, 0.2) + rng.normal(0, 0.35))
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
    if in_sensor_frame or drawn(settings.hide_ego):
        clip.ego = np.full_like(clip.ego, np.nan)
    clip.knows_classes = not drawn(settings.hide_classes)
    clip.labels.velocities = as_xy(label_velocities(clip.labels, clip.times_s))
    return clip


def _to_sensor_frame(clip: Clip, rng: np.random.Generator) -> None:
    """As for a user without poses. The sensor swerves, since real drives seldom turn."""
    swerve = rng.exponential(0.25) * np.sin(clip.times_s * rng.uniform(0.4, 1.2) + rng.random() * 7)
    places = np.column_stack([clip.ego[:, :2], np.zeros(len(clip.ego))])
    poses = make_poses(places, quaternion_from_yaw(clip.ego[:, 2] + swerve))
    clip.detections, clip.labels = to_ego(clip.detections, poses), to_ego(clip.labels, poses)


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
