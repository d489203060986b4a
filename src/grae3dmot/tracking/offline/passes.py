"""What the online tracker makes of each detection, going forwards and backwards in time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from grae3dmot.core.boxes import Boxes, Columns
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, wrap
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.whole_scene import Progress

FORWARD, BACKWARD = range(2)
# A pass outputs one row for each detection that it keeps, with the track's confidence as its score.
PASS_RULES: dict[str, Any] = {
    "min_output_score": 0.0,
    "class_min_output_score": {},
    "output_misses": 0,
    "duplicate_share": 0.0,
    "detector_share": 0.0,
    "floor_score": 0.0,
}
_OVERRULED_RAD = np.pi / 4  # a pass that turns a box further has not smoothed it, but set it right


@dataclass
class Observations(Columns):
    """The detections that a pass has kept. Ground-plane vectors are complex numbers."""

    rows: np.ndarray  # (N,) in the scene's detections
    frames: np.ndarray
    centres: np.ndarray
    z: np.ndarray
    # The pass that has known the object longer gives the vertical velocity, and sets swapped sides
    # and wild yaws right.
    climbs: np.ndarray
    sizes: np.ndarray  # (N, 3)
    headings: np.ndarray
    covariances: np.ndarray  # (N, 4, 4) of that pass's track
    velocities: np.ndarray  # NaN where unknown
    scores: np.ndarray
    ranks: np.ndarray  # the share of the observations that score lower
    given_ids: np.ndarray  # another tracker's, or -1
    # The track that took it, as (N, 2) by pass. Where one pass dropped it, the id is -1, the
    # confidence is 0, and the rest is the other pass's.
    ids: np.ndarray
    pass_confidences: np.ndarray
    classes: np.ndarray
    tracked_centres: np.ndarray
    tracked_velocities: np.ndarray

    @property
    def confidences(self) -> np.ndarray:
        """(N,) the mean of both passes' confidences in each detection's track."""
        return (self.pass_confidences[:, FORWARD] + self.pass_confidences[:, BACKWARD]) / 2


def observations_of(scene: Scene, tracker: Tracker) -> Observations:
    """Run both passes, and list what they kept in frame order. `tracker` needs the PASS_RULES."""
    return next(all_observations([scene], tracker))


def all_observations(
    scenes: Sequence[Scene], tracker: Tracker, progress: Progress = iter
) -> Iterator[Observations]:
    """Yield `observations_of` each scene. All their passes share the calls of the network.

    At each yield, `tracker` is as that scene's forward pass has left it.
    """
    inputs = map(_input_of, scenes)
    ways = (way for scene in inputs for way in (_reversed(scene), scene))
    passes = cast(Iterator[DetailedBoxes], tracker.track_scenes(ways, True, progress))
    for scene in scenes:
        yield _observations(scene.detections, backward=next(passes), forward=next(passes))


def _input_of(scene: Scene) -> Scene:
    boxes = scene.detections.with_(sources=np.arange(len(scene.detections)))
    # Trackers give their predictions a score of zero, and a prediction is no input.
    predicted = (boxes.ids >= 0) & (boxes.scores == 0) & boxes.scores.any()
    return replace(scene, detections=boxes[~predicted], extras={})


def _observations(boxes: Boxes, backward: DetailedBoxes, forward: DetailedBoxes) -> Observations:
    backward.velocities *= -1
    backward.vertical_velocities *= -1
    backward.geometry[:, 6] -= np.pi
    passes = forward, backward
    rows = np.union1d(*(tracks.sources for tracks in passes))
    both = DetailedBoxes.concatenate(passes)
    taken = np.full((len(boxes), 2), -1)
    direction = np.repeat([FORWARD, BACKWARD], list(map(len, passes)))
    taken[both.sources, direction] = np.arange(len(both))
    boxes, taken = boxes[rows], taken[rows]
    kept = taken >= 0
    taken = np.where(kept, taken, taken[:, ::-1])
    older = both[taken[np.arange(len(taken)), both.hits[taken].argmax(1)]]
    overruled = abs(wrap(older.geometry[:, 6] - boxes.geometry[:, 6], np.pi)) > _OVERRULED_RAD
    boxes.geometry[overruled, 3:] = older.geometry[overruled, 3:]
    ordered = np.sort(boxes.scores)
    lower = (ordered.searchsorted(boxes.scores) + ordered.searchsorted(boxes.scores, "right")) / 2
    velocities = as_complex(boxes.velocities)
    return Observations(
        rows=rows,
        frames=boxes.frames,
        centres=as_complex(boxes.geometry),
        z=boxes.geometry[:, 2],
        climbs=older.vertical_velocities,
        sizes=boxes.geometry[:, 3:6],
        headings=np.exp(1j * boxes.geometry[:, 6]),
        covariances=older.covariances,
        velocities=velocities if (abs(velocities) > 0).any() else velocities * np.nan,
        scores=boxes.scores,
        ranks=lower / max(len(boxes), 1),
        given_ids=boxes.ids,
        ids=np.where(kept, both.ids[taken], -1),
        pass_confidences=both.scores[taken] * kept,
        classes=both.classes[taken],
        tracked_centres=as_complex(both.geometry)[taken],
        tracked_velocities=as_complex(both.velocities)[taken],
    )


def _reversed(scene: Scene) -> Scene:
    """Reverse time. Each box is turned round too, so that traffic still drives forwards."""
    boxes = scene.detections[::-1]
    boxes = boxes.with_(
        geometry=boxes.geometry + np.pi * (np.arange(7) == 6),
        velocities=-boxes.velocities,
        frames=len(scene) - 1 - boxes.frames,
    )
    poses = None if scene.poses is None else scene.poses[::-1]
    return replace(scene, timestamps_us=-scene.timestamps_us[::-1], poses=poses, detections=boxes)
