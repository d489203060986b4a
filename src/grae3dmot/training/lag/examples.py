"""The evidence on a clip's frames at many lags, with what the labels say about each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from grae3dmot.core.boxes import NO_HEIGHT, Boxes, Columns
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, wrap
from grae3dmot.tracking.engine.state import HEIGHT
from grae3dmot.tracking.lag.lives import Snapshot
from grae3dmot.tracking.lag.proposals import ALONG, QUANTITIES, SIZES, SPEED, YAW, Z
from grae3dmot.tracking.lag.reviser import Evidence, evidence_in
from grae3dmot.tracking.lag.window import MAX_LAG_S, PAST_S, snapshot_of
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.whole_scene import own_frames, started
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.identities import FOLLOWED_M
from grae3dmot.training.offline.examples import Examples
from grae3dmot.training.offline.networks import Rng
from grae3dmot.training.offline.targets import label_rows

_FRAMES = 40  # of a clip, since a fast sensor's neighbouring frames teach the same
_LAGS_S = 0.0, 0.2, 0.5, 1.0, 2.0, 3.0, MAX_LAG_S
_LAG_SHARES = 0.06, 0.07, 0.17, 0.42, 0.15, 0.07, 0.06
_LAG_SPREAD = 0.15  # of a lag's logarithm


@dataclass
class DueRows(Columns):
    """A row for each track in each due frame."""

    x: np.ndarray
    places: np.ndarray
    proposals: np.ndarray
    changes: np.ndarray  # (N, QUANTITIES) to the label of the track's object; NaN where unknown


@dataclass
class DueClip:
    """One clip's rows, and the same as boxes that are not yet placed."""

    clip: Clip
    merge_classes: bool
    rows: DueRows
    boxes: Boxes  # the scores are the online tracker's best confidence


def due_clips(examples: Examples, seed: int) -> Iterator[DueClip]:
    """Yield clips without end, from the trackers of `examples` with their own rules."""
    rng = np.random.default_rng(seed)
    clips = (due_clip(*example, rng) for example in examples.scenes({}))
    return (clip for clip in clips if clip is not None)


def due_clip(clip: Clip, scene: Scene, tracker: Tracker, rng: Rng) -> DueClip | None:
    """Track a clip online, and take some frames as due, each at its own lag. None without rows."""
    frames, rules = _snapshots(scene, tracker)
    times_s, rows, boxes = scene.times_s, [], []
    for due in np.sort(rng.permutation(len(scene))[:_FRAMES]).tolist():
        lag_s = rng.choice(_LAGS_S, p=_LAG_SHARES) * rng.lognormal(0, _LAG_SPREAD)
        start, stop = times_s.searchsorted(times_s[due] + np.array([-PAST_S, lag_s]), "right")
        if (evidence := evidence_in(frames[start:stop], due - start, rules)) is None:
            continue
        boxes.append(_boxes(evidence, due))
        halves = evidence.x.astype(np.float16), evidence.proposals.astype(np.float16)
        rows.append(DueRows(halves[0], evidence.places, halves[1], _changes(evidence, clip, due)))
    if not rows:
        return None
    joined = DueRows.concatenate(rows), Boxes.concatenate(boxes)
    return DueClip(clip, tracker.settings.merge_classes, *joined)


def _snapshots(scene: Scene, tracker: Tracker) -> tuple[list[Snapshot], np.ndarray]:
    """Track a scene, and give what each frame left, and the row of RULES."""
    rig, sources = tracker._rig, np.arange(len(scene.detections))
    scene = replace(scene, detections=scene.detections.with_(sources=sources))
    started(rig, scene)
    frames = [snapshot_of(rig.first) for _ in own_frames(rig.first, scene, range(len(scene)))]
    return frames, rig.first.engine.rules


def _boxes(evidence: Evidence, frame: int) -> Boxes:
    lives, moments, _, _, tracks, _ = evidence.window
    due, newest = moments[lives["due"]], lives["newest"]
    return Boxes.of(
        np.zeros((len(lives), 7)),
        classes=tracks["class_id"][newest],
        scores=np.maximum(*tracks["seen_confidence"][[due["row"], newest]]),
        ids=tracks["id"][newest],
        frames=frame,
        flags=tracks["last"]["flags"][due["row"]],
        sources=np.where(due["detected"], 0, -1),
    )


def _changes(evidence: Evidence, clip: Clip, frame: int) -> np.ndarray:
    """A track's object is that of its nearest detection in time that is on one."""
    lives, moments, _, _, tracks, _ = evidence.window
    objects = clip.objects[tracks["last"]["source"][moments["row"]]]
    owners = np.repeat(np.arange(len(lives)), lives["stop"] - lives["first"])
    order = np.lexsort((abs(moments["time_s"]), ~moments["detected"], objects < 0, owners))
    found = label_rows(clip, objects[order[lives["first"]]], frame)
    labels, places = clip.labels[found], evidence.places
    unturn, changes = places["heading"].conj(), np.zeros((len(lives), QUANTITIES), np.float32)
    move = (as_complex(labels.geometry) - places["centre"]) * unturn
    faster = (as_complex(labels.velocities) - places["velocity"]) * unturn
    changes[:, ALONG], changes[:, ALONG + 1] = move.real, move.imag
    changes[:, SPEED], changes[:, SPEED + 1] = faster.real, faster.imag
    changes[:, Z] = labels.geometry[:, 2] - places["z"]
    changes[:, YAW] = wrap(labels.geometry[:, 6] - places["yaw"], np.pi)
    changes[:, SIZES:] = np.log(labels.geometry[:, 3:6] / places["sizes"])
    made_up = labels.flagged(NO_HEIGHT)
    changes[made_up, Z] = changes[made_up, SIZES + HEIGHT] = np.nan
    changes[(found < 0) | (abs(move) > FOLLOWED_M)] = np.nan
    return changes
