"""The changes that make a clip a new one."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.label_motion import label_steps, label_velocities
from grae3dmot.core.spatial.geometry import (
    as_complex,
    as_xy,
    make_poses,
    quaternion_from_yaw,
    to_ego,
)
from grae3dmot.training.data import other_detectors
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.stand_in import BAD, stand_in_velocities
from grae3dmot.training.settings import TrainSettings

_RATES_HZ = (2, 4, 10, 10, 20)


def make_clip(
    scene: Clip, start: int, backwards: bool, recipe: TrainSettings, rng: np.random.Generator
) -> Clip:
    """Cut a clip from frame `start` of a scene, and draw each change with the recipe's chance."""
    settings, length = recipe.augment, recipe.clip_frames

    def drawn(share: float) -> bool:
        return bool(rng.random() < share)

    # Only fast sensors can be tracked in their own moving frame.
    slow = len(scene.times_s) > 1 and scene.times_s[1] > 0.15
    in_sensor_frame = drawn(settings.sensor_frame / (4 if slow else 1)) and scene.knows_ego
    if ((in_sensor_frame and slow) or drawn(settings.retime)) and len(scene.times_s) > 1:
        rate_hz = 10.0 if in_sensor_frame else float(rng.choice(_RATES_HZ))
        clip = _retimed(scene, start, length, rate_hz, rng)
    else:
        clip = scene.frames(np.arange(start, len(scene.times_s))[:length])
    if backwards:
        clip = clip.frames(np.arange(len(clip.times_s))[::-1])
        clip.times_s = -clip.times_s
        clip.detections.velocities *= -1
    trusted = drawn(settings.benchmark_rules)
    if settings.benchmark_rules:  # now and then only one of the two, as a user may set them
        clip.rules = {"trust_scores": trusted, "merge_classes": trusted == drawn(0.08)}
        if drawn(0.85 if trusted else 0.2):  # or as a detector's own strict NMS leaves the boxes
            clip.rules["nms_iou"] = 0.1 if trusted else rng.uniform(0, 0.1)
    if not trusted:
        other_detectors.change_detector(clip, settings, rng)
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
        other_detectors.warp_scores(clip, trusted, rng)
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
    if not trusted and drawn(settings.swap_classes):
        clip.class_shift = int(rng.integers(1, 1000))
    clip.labels.velocities = as_xy(label_velocities(clip.labels, clip.times_s))
    return clip


def _cut_range(clip: Clip, rng: np.random.Generator) -> None:
    """Boxes and labels end at a range, which may be shorter for small objects."""
    reach_m, for_small = rng.uniform(40, 56), rng.choice([0.8, 1.0])

    def inside(boxes: Boxes) -> np.ndarray:
        distance = abs(as_complex(boxes.xy - clip.ego[boxes.frames, :2]))
        return distance < reach_m * np.where(boxes.geometry[:, 3] > 3, 1, for_small)

    clip.detections = clip.detections[inside(clip.detections)]
    clip.keep_labels(inside(clip.labels))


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
    spare = min(length, len(known) - start) - 1 - length * stride
    position = start + rng.random() * max(spare, 0) + np.arange(length) * stride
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
    boxes.scores = expit(logit(boxes.scores) + rng.normal(0, rng.uniform(0.1, 0.4), len(boxes)))
    path = scene.ego[:, 0], scene.ego[:, 1], np.unwrap(scene.ego[:, 2])
    clip.ego = np.column_stack([np.interp(times, known, column) for column in path])
    clip.times_s = times
    return clip
