"""One sensor's refined rows as the estimates that the fusion of sensors reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.tracking.engine.output import PLAUSIBLE
from grae3dmot.tracking.engine.state import ESTIMATE
from grae3dmot.tracking.offline.output import JudgedRows, Verdicts
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.spans import Spans

_ABSENT_SHARE = 0.2  # of its confidence, for a row that is not expected to be near its object


def from_mount(scene: Scene, mount: Sequence[float] | None) -> Scene:
    """Move the scene's poses to a sensor's mount, which without poses is in the world."""
    if mount is None:
        return scene
    offset = np.eye(4)
    offset[:2, 3] = mount[:2]
    poses = np.tile(np.eye(4), (len(scene), 1, 1)) if scene.poses is None else scene.poses
    return replace(scene, poses=poses @ offset)


def estimates_by_frame(
    scene: Scene, refined: tuple[JudgedRows, Verdicts, Observations] | None
) -> list[np.ndarray]:
    """Give each frame's rows of ESTIMATE. Their errors are those that the passes have found."""
    if refined is None:
        return [np.zeros(0, ESTIMATE)] * len(scene)
    (boxes, present), verdicts, seen = refined
    spans, times_s = Spans(np.bincount(boxes.ids)), scene.times_s[boxes.frames]
    before, after = spans.nearest(boxes.sources >= 0)
    nearest = np.where(times_s - times_s[before] <= times_s[after] - times_s, before, after)
    estimates = np.zeros(len(boxes), ESTIMATE)
    estimates["is_output"], estimates["is_strong"] = verdicts.is_output, verdicts.is_strong
    estimates["confidence"] = boxes.scores * np.where(present, 1, _ABSENT_SHARE)
    estimates["seen_confidence"] = boxes.scores[nearest]
    report = estimates["report"]
    report["id"], report["score"], report["box"] = boxes.ids, verdicts.scores, boxes.geometry
    report["source"] = np.append(scene.detections.sources, -1)[boxes.sources]
    report["class_id"] = report["class_ids"][:, 0] = boxes.classes
    report["class_votes"][:, 0], report["velocity"] = 1, as_complex(boxes.velocities)
    report["hits"] = spans.sum(boxes.sources >= 0)[spans.tracks]
    report["unseen_s"] = abs(times_s - times_s[nearest])
    covariances = seen.covariances[seen.rows.searchsorted(boxes.sources[nearest])]
    for error, (x, y) in enumerate(((0, 1), (2, 3))):
        xx, xy, yy = covariances[:, x, x], covariances[:, x, y], covariances[:, y, y]
        report["variances"][:, error] = (xx + yy) / 2
        report["skews"][:, error] = (xx - yy) / 2 + 1j * xy
    # The rows beyond a track's ends hand its id over to another sensor's.
    is_wanted = spans.max(verdicts.is_output)[spans.tracks]
    rows = np.flatnonzero(is_wanted | (present & (boxes.scores >= PLAUSIBLE)))
    rows = rows[np.argsort(boxes.frames[rows], kind="stable")]
    return np.split(estimates[rows], boxes.frames[rows].searchsorted(np.arange(1, len(scene))))
