"""Mistakes that a whole table's numbers give away, each with the option that fixes it.

No check doubts a unit, an axis or a frame that the user has stated.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from grae3dmot.core import plausibility
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.names import canonical_class
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, to_ego, wrap, yaw_of
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.table.cells import Cells
from grae3dmot.formats.table.conventions import stated_units
from grae3dmot.formats.table.times import Times

log = logging.getLogger(__name__)
_SAMPLES = 300  # boxes of a table that are followed from frame to frame


def refuse_first(cells: Cells, causes: Iterable[str]) -> None:
    """Raise the first of these causes, if there is one, without computing the others."""
    for cause in causes:
        raise GraeError(f"{cells.path}: {cause}. If the numbers are right, give --no-check-units")


def warn_of_restarts(cells: Cells, times: Times) -> None:
    """Warn of a column that seems to name sequences, or sensors."""
    restarts = np.flatnonzero(np.diff(times.microseconds) < 0)
    if not 0 < len(restarts) < len(cells) / 10:
        return
    for name in cells.others:
        values = cells.table[name].to_pylist()
        changes = [row for row, (one, next_) in enumerate(pairwise(values)) if one != next_]
        if changes == restarts.tolist():
            log.warning(
                "%s: time starts again wherever %r changes, yet all rows are read as one "
                "sequence. If that column names sequences, give --column %s=sequence, and if it "
                "names sensors, --column %s=sensor",
                *(cells.path, name, name, name),
            )
            return


def box_mistakes(
    boxes: Boxes, class_names: list[str], cells: Cells, settings: ReadSettings
) -> Iterator[str]:
    """Yield the mistakes in `telling_boxes`, in the order of time, that no pose has moved yet."""
    geometry, stated = boxes.geometry, stated_units(cells, settings)
    is_car = np.array([canonical_class(name) == "car" for name in class_names], bool)
    length, width, height = geometry[is_car[boxes.classes], 3:6].T
    if not stated["height"]:
        if plausibility.too_large(geometry):
            usual = np.median(geometry[:, 3:6], axis=0)
            unit = "mm" if usual.min() > 400 else "cm"
            yield (
                "boxes are typically {:.3g} × {:.3g} × {:.3g} m; ".format(*usual)
                + f"for centimetres or millimetres give --length-unit {unit}, "
                f"or --size-unit {unit} if only the sizes are"
            )
        if plausibility.most((length > 10) & (width > 4.5) & (height > 3.8)):
            yield "most cars are over 10 × 4.5 × 3.8 m; for feet give --length-unit ft"
    if plausibility.most(width > 1.5 * length, 0.9):
        yield (
            "cars are wider than long, but length is along the heading; swap the two with "
            f"--column {cells.names['length']}=width --column {cells.names['width']}=length"
        )
    if not stated["yaw"] and plausibility.in_degrees(geometry[:, 6]):
        yield f"yaw reaches {abs(geometry[:, 6]).max():.0f}; for degrees give --angle-unit deg"
    if not settings.axes and plausibility.in_camera_axes(geometry):
        yield (
            "the cars spread along z and hardly along y, so z is a depth; for a camera's "
            "axes (x right, y down, z forward) give --axes camera"
        )


def time_mistakes(scenes: list[Scene], times: Times) -> Iterator[str]:
    """Yield a cause if timestamps of no stated unit are unlikely to be seconds."""
    steps = np.concatenate([np.diff(scene.times_s) for scene in scenes])
    if not times.assumed or len(steps) < 2:
        return
    usual = np.quantile(steps, 0.25)
    if usual >= 5:
        yield (
            f"frames are {usual:g} s apart; give --time-unit ms, us or ns, --frame-rate for "
            "frame numbers, or --time-unit s if they are seconds"
        )
    since_1970 = times.microseconds.min() > 1e14
    if times.whole and len(steps) > 2 and not since_1970:
        yield (
            "the timestamps are ambiguous: whole numbers may be frame numbers or times. "
            "Give --frame-rate for frame numbers, or --time-unit s, ms, us or ns"
        )


def warn_of_own_times(cells: Cells, scenes: list[Scene]) -> None:
    """Warn if objects are absent from the next frame but back soon after.

    That happens when each box has its own time, but also with two sensors that are out of step.
    """
    back = skipped = 0
    for scene in scenes:
        times, boxes = scene.times_s, scene.detections
        if len(scene) < 4 or np.quantile(np.diff(times), 0.25) > 0.06:
            continue
        xy = as_complex(boxes.geometry)
        for row in sample(boxes, len(scenes)):
            frame = boxes.frames[row]
            stop = np.searchsorted(times, times[frame] + 0.6)
            later = slice(*np.searchsorted(boxes.frames, (frame + 1, stop)))
            seconds = times[boxes.frames[later]] - times[frame]
            near = abs(xy[later] - xy[row]) < 1 + np.minimum(60 * seconds, 4)
            back += near.any()
            skipped += near.any() and boxes.frames[later][near.argmax()] > frame + 1
    if skipped >= 6 and skipped > 0.6 * back:
        log.warning(
            "%s: most objects skip timestamps. If each box has its own time, add a frame column "
            "that numbers the frames, or name yours with --column THEIRS=frame. If the rows are "
            "from several sensors, add a sensor column",
            cells.path,
        )


def heading_mistakes(scenes: list[Scene], yaws: np.ndarray) -> Iterator[str]:
    """On a straight road, degrees stay small. As radians, they make long boxes spin.

    `yaws` holds the yaw of each of the table's rows, before any pose has turned it.
    """
    if not plausibility.most(abs(yaws) > 2 * np.pi + 0.1, 0.01):
        return
    turns = []
    for boxes in (scene.detections for scene in scenes):
        long = boxes[boxes.geometry[:, 3] > 1.8 * boxes.geometry[:, 4]]
        now = long[sample(long, len(scenes))]
        after = nearest(as_complex(now.geometry), now.frames + 1, long, 1.5)
        turns.append(yaws[long.sources[after[after >= 0]]] - yaws[now.sources[after >= 0]])
    turn = np.concatenate(turns)
    if len(turn) >= 20 and plausibility.most(abs(wrap(turn, np.pi)) > 0.3, 0.55):
        yield "as radians, the yaw jumps from frame to frame; for degrees give --angle-unit deg"


def ego_yaw_mistakes(scenes: list[Scene], yaws: np.ndarray) -> Iterator[str]:
    """Yield a cause if `yaws`, the ego_yaw of each of the table's rows, are degrees."""
    if any(_turns_in_degrees(scene, yaws[scene.extras["first_rows"]]) for scene in scenes):
        yield (
            "the ego's yaw does not fit its path as radians; for degrees give --ego-angle-unit "
            "deg, or --angle-unit deg if the boxes' yaw is in degrees too"
        )


def frame_mistakes(scenes: list[Scene]) -> Iterator[str]:
    """Yield a cause if boxes that were read as in the ego's frame are in the world's."""
    rows = plausibility.telling(np.concatenate([scene.detections.scores for scene in scenes]))
    ego = np.concatenate([_poses(scene)[scene.detections.frames, :2, 3] for scene in scenes])[rows]
    local = [to_ego(scene.detections, _poses(scene)) for scene in scenes]
    xy = np.concatenate([part.xy for part in local])[rows]
    if plausibility.around(xy, ego) or _dragged_sideways(scenes, local):
        yield (
            "the boxes seem to be in the world frame, but beside the ego's columns they are taken "
            "to be in the ego's; give --box-frame world"
        )


def _turns_in_degrees(scene: Scene, yaw: np.ndarray) -> bool:
    """A yaw beyond one turn that spins wildly, or that follows the path only as degrees."""
    if len(yaw) < 2 or not 2 * np.pi + 0.1 < abs(yaw).max() <= 720:
        return False
    if plausibility.most(abs(wrap(np.diff(yaw))) > 3 * np.diff(scene.times_s), 0.2):
        return True
    travel = np.diff(as_complex(_poses(scene)[:, :2, 3]))
    if (distance := abs(travel).sum()) < 2:
        return False
    as_radians, as_degrees = (
        abs((travel * np.exp(-1j * angle[1:])).real).sum() / distance
        for angle in (yaw, np.radians(yaw))
    )
    return bool(as_degrees > 0.98 and 1 - as_radians > 0.01 + 4 * (1 - as_degrees))


def _dragged_sideways(scenes: list[Scene], local: list[Boxes]) -> bool:
    """World boxes near the origin: their numbers stand still, so the pose drags them along.

    A convoy's numbers stand still too, but its cars then move along their own heading.
    """
    dragged = still = 0
    for scene, given in zip(scenes, local, strict=True):
        if len(given) < 2 * len(scene):
            continue
        poses, times, rows = _poses(scene), scene.times_s, sample(given, len(scenes))
        later = np.searchsorted(times, times[given.frames[rows]] + 0.4).clip(max=len(scene) - 1)
        xy, world = as_complex(given.geometry[rows]), scene.detections.geometry[rows]
        moved = as_complex(poses[later, :2, 3]) + xy * np.exp(1j * yaw_of(poses[later]))
        step = (moved - as_complex(world)) * np.exp(-1j * world[:, 6])
        sideways = (abs(step.imag) > 1) & (abs(step.imag) > abs(step.real) / 2)
        dragged += sideways.sum()
        stays = nearest(xy, later, given, np.minimum(abs(step.imag) / 4, 0.7)) >= 0
        still += (sideways & stays).sum()
    return still >= 10 and still > 0.5 * dragged


def sample(boxes: Boxes, scene_count: int) -> np.ndarray:
    """A scene's share of a few telling rows. Chance keeps them from falling on one object."""
    rows = np.arange(len(boxes))[plausibility.telling(boxes.scores)]
    return np.random.default_rng(0).permutation(rows)[: _SAMPLES // scene_count + 1]


def nearest(
    xy: np.ndarray, frames: np.ndarray, boxes: Boxes, within_m: np.ndarray | float
) -> np.ndarray:
    """The row of the closest of `boxes` in each point's frame; -1 if none is near enough."""
    centres, rows = as_complex(boxes.geometry), np.full(len(xy), -1)
    for index, (start, stop) in enumerate(np.searchsorted(boxes.frames, (frames, frames + 1)).T):
        if stop > start:
            rows[index] = start + abs(centres[start:stop] - xy[index]).argmin()
    return np.where(abs(np.append(centres, np.inf)[rows] - xy) < within_m, rows, -1)


def _poses(scene: Scene) -> np.ndarray:
    assert scene.poses is not None
    return scene.poses
