"""The labels and rows that each benchmark scores."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.evaluation import hota
from grae3dmot.evaluation.nuscenes_boxes import counted, with_mean_scores
from grae3dmot.evaluation.report import labels_of

WHICH_HOTA = {
    "table": "This is the HOTA of grae evaluate, which matches centres within 2 m.",
    "nuscenes": "nuScenes has no HOTA of its own. This one matches centres within 2 m, and leaves "
    "out what the benchmark does: boxes beyond its ranges or in racks, and labels without points.",
    "waymo": "Waymo has no HOTA of its own. This one matches centres within 2 m, on the labels of "
    "both levels, and leaves out signs and unmatched rows in no-label zones.",
    "kitti": "This HOTA matches centres within 2 m, so it is not KITTI's, which is on 2D boxes. "
    "Like that one, it leaves out cyclists, vans, truncated and hidden objects, and unmatched "
    "rows that are small, out of view or in DontCare regions.",
}
_KITTI_MOST_OCCLUSION = 2


def as_scored(dataset: str, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
    """The scene with only the labels that count, and the rows that count."""
    labels = labels_of(scene)
    if dataset == "nuscenes":
        labels = labels.with_(flags=IGNORED * ~counted(scene, labels))
        tracks = with_mean_scores(tracks[counted(scene, tracks)])
    elif dataset == "kitti":
        labels, tracks = _flag_kitti(scene, labels, tracks)
    elif dataset == "waymo":
        labels, tracks = (_without(scene, "sign", boxes) for boxes in (labels, tracks))
        labels = labels.with_(flags=np.zeros_like(labels.flags))  # one in a no-label zone counts
        if (tracks.frames == len(scene)).any():  # rows at times that have no labels
            times = np.append(scene.timestamps_us, scene.timestamps_us[-1] + 100_000)
            scene = replace(scene, timestamps_us=times)
    # A row on an ignored label doesn't count, and an ignored row counts only on a label.
    ignored, dropped = labels.flagged(IGNORED), tracks.flagged(IGNORED)
    if ignored.any() or dropped.any():
        label, row = hota.matches(labels, tracks, len(scene.class_names))
        dropped[row] = ignored[label]
    return replace(scene, labels=labels[~ignored]), tracks[~dropped]


def _without(scene: Scene, kind: str, boxes: Boxes) -> Boxes:
    return boxes[boxes.classes != scene.class_names.index(kind)]


def _flag_kitti(scene: Scene, labels: Boxes, tracks: Boxes) -> tuple[Boxes, Boxes]:
    """trackeval's rules, on the outlines of the rows' 3D boxes in the image."""
    from grae3dmot.formats.kitti.calibration import image_boxes
    from grae3dmot.formats.kitti.rows import LABELS, Lines, read_rows
    from grae3dmot.formats.kitti.scenes import flag_unscored

    results = scene.meta.get("result_text", "").lower()
    if not len(tracks) and (" car " in results or " pedestrian " in results):
        raise GraeError(f"the tracks of sequence {scene.name} have no 3D boxes, which this needs")
    texts = scene.extras["label_text"].tobytes().decode().splitlines()
    given = read_rows(Lines(texts, [None] * len(texts), [0] * len(texts)), LABELS)  # type: ignore[list-item]
    states = np.array([text.split()[3:5] for text in texts], float).reshape(-1, 2)
    truncation, occlusion = states[given.ids >= 0][labels.sources].astype(int).T
    hard = (truncation > 0) | (occlusion > _KITTI_MOST_OCCLUSION)
    labels = labels.with_(flags=labels.flags | IGNORED * hard)

    tracks = tracks[~tracks.flagged(IGNORED)]  # rows that call themselves vans
    local = tracks if scene.poses is None else to_ego(tracks, scene.poses)
    camera = scene.extras["projection"], scene.extras["image_size"]
    outlines, in_view = image_boxes(local.geometry, *camera)
    tracks.flags[~in_view] |= IGNORED
    flag_unscored(tracks, outlines, given[given.types == "dontcare"])
    return _without(scene, "cyclist", labels), _without(scene, "cyclist", tracks)
