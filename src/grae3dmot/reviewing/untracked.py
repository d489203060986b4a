"""Strong detections that no track took, gathered into one group for each object."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.reviewing.evidence import NEAR_M, covered, nearest_boxes
from grae3dmot.reviewing.features import Usual, rays_of
from grae3dmot.reviewing.paths import Paths
from grae3dmot.tracking.offline.recording import Features

_MOST_OVERLAP = 0.2  # with a track's box; a detection with more is a second one of that object
_FRAMES_AHEAD = (0, 1, 2, 4)  # in which a detection's group goes on


def untracked_of(scene: Scene, tracks: Boxes, usual: Usual) -> Paths | None:
    """Give the groups as if they were tracks, each with its best detection of a frame."""
    boxes = scene.detections
    is_strong = usual.detection_ranks(boxes.scores) >= usual.strong_rank
    boxes = boxes[is_strong | (not usual.detection_ranks.vary)]
    rows, apart_m = nearest_boxes(boxes, tracks, 2)
    boxes = boxes[(apart_m[:, 0] >= NEAR_M) & (covered(boxes, tracks, rows).max(1) < _MOST_OVERLAP)]
    if not len(boxes):
        return None
    boxes = boxes.with_(ids=_groups(boxes))[np.argsort(-boxes.scores, kind="stable")]
    return Paths(scene, boxes[np.unique(boxes.ids * len(scene) + boxes.frames, True)[1]])


def _groups(boxes: Boxes) -> np.ndarray:
    """Join each box to the nearest in some later frames, if that is within its own length."""
    found = [nearest_boxes(boxes.with_(frames=boxes.frames + k), boxes, 2) for k in _FRAMES_AHEAD]
    rows, apart_m = (np.hstack(part) for part in zip(*found, strict=True))
    own, column = np.nonzero((rows >= 0) & (apart_m < boxes.geometry[:, 3:4].clip(NEAR_M)))
    links = coo_array((np.ones(len(own)), (own, rows[own, column])), (len(boxes),) * 2)
    return connected_components(links, directed=False)[1].astype(np.int64)


def untracked_features(groups: Paths, tracks: Boxes, usual: Usual) -> Features:
    """Give what the network reads of each group."""
    spans, ranks = groups.spans, usual.detection_ranks(groups.boxes.scores)
    strength = logit(((ranks - usual.strong_rank) / (1 - usual.strong_rank)).clip(0.02, 0.98))
    return {
        "step": np.log(np.clip(groups.step_s, 0.1, 0.5)),
        "count": np.log(spans.lengths.clip(max=20)),
        "strength": spans.mean(strength),
        "top_strength": spans.max(strength),
        "strong_rank": usual.strong_rank,
        "has_scores": usual.track_ranks.vary,
        "usual_brief_share": np.sqrt(usual.brief_share),
        "usual_predicted_share": int((tracks.sources < 0).sum()) / max(len(tracks), 1),
        "range": spans.mean(abs(rays_of(groups.scene, groups.boxes)) / usual.reach_m).clip(max=1.5),
        "length": np.log(spans.mean(groups.boxes.geometry[:, 3]).clip(0.3, 20)),
        "nearest_track": np.log(spans.mean(nearest_boxes(groups.boxes, tracks, 1)[1][:, 0])),
    }
