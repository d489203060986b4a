"""A table of tracks or detections on the frames and classes of labelled scenes."""

import logging

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.names import canonical_class
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, to_ego
from grae3dmot.formats.conversion import closest, nearest_frames
from grae3dmot.formats.sensors import on_one_clock, on_own_clocks, set_sensors
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.table.checks import nearest, refuse_first, sample
from grae3dmot.formats.table.reader import Table

log = logging.getLogger(__name__)
_MOST_SLACK_US = 100_000


def partners(table: Table, scenes: list[Scene]) -> dict[str, Scene]:
    """A table's scenes by the labels' names. Where both hold one, either may leave it unnamed."""
    own = {name: scene for name, scene in table.scenes.items() if len(scene)}
    if len(own) == len(scenes) == 1 and "" in (*own, scenes[0].name):
        own = {scenes[0].name: next(iter(own.values()))}
    if foreign := set(own) - {scene.name for scene in scenes}:
        raise GraeError(
            f"{table.cells.path}: the labels have no sequence {listing(map(repr, sorted(foreign)))}"
            f"; they have {listing(repr(scene.name) for scene in scenes)}"
        )
    return {s.name: _sensors_near(own[s.name], s) for s in scenes if s.name in own}


def paired_classes(names: list[str], labelled: list[str]) -> list[str]:
    """The labels' name for each class. Synonyms that either file tells apart stay apart."""
    free = sorted(
        set(labelled) - set(names), key=lambda name: (name != canonical_class(name), name)
    )
    synonyms = {canonical_class(name): name for name in reversed(free)}
    return [n if n in labelled else synonyms.get(canonical_class(n), n) for n in names]


def classes_of(table: Table, labelled: list[str]) -> list[str]:
    """As `paired_classes`, but each sensor may have its own synonyms."""
    if "sensors" in table.cells.others:  # tracks, in the spelling of one sensor or another
        return [paired_classes([name], labelled)[0] for name in table.classes]
    if not any(scene.sensor_names for scene in table.scenes.values()):
        return paired_classes(table.classes, labelled)
    names = list(table.classes)
    for boxes in (scene.detections for scene in table.scenes.values()):
        for bit in np.unique(boxes.sensor_bits):
            own = np.unique(boxes.classes[boxes.sensor_bits == bit]).tolist()
            paired = paired_classes([table.classes[kind] for kind in own], labelled)
            for kind, name in zip(own, paired, strict=True):
                names[kind] = name if name in labelled else names[kind]
    return names


def on_labelled_frames(
    table: Table,
    scenes: list[Scene],
    settings: ReadSettings,
    way_to_skip: str | None = "give --unlabelled-frames skip",
) -> list[Boxes]:
    """The table's boxes for each scene, which gains the frames that count as empty.

    Only the scenes' attributes are replaced, never their arrays' contents, so a shallow copy of a
    scene can be paired with another table. Without `way_to_skip`, no rows are reported.
    """
    path, own = table.cells.path, partners(table, scenes)
    found, shared, added, skipped = [], 0, 0, 0
    for scene in scenes:
        if (other := own.get(scene.name)) is None:
            found.append(Boxes.of())
            continue
        times = _on_labels_clock(other, scene)
        frames = _same_frames(times, scene.timestamps_us)
        shared += (frames >= 0).sum()
        empty = (frames < 0) & _scored(times, scene.timestamps_us, settings.unlabelled_frames)
        frames = _extend(scene, other, times, frames, empty)
        boxes = other.detections.with_(frames=frames[other.detections.frames])
        added += empty[other.detections.frames].sum()
        skipped += (boxes.frames < 0).sum()
        found.append(boxes[boxes.frames >= 0])
        set_sensors(scene, other, frames)
    if own and not shared and any(len(scene.labels or ()) for scene in scenes):
        raise GraeError(
            f"{path}: shares no timestamp with the labels; both need the same clock and unit "
            "(see --time-unit and --frame-rate)"
        )
    if settings.check_units and not settings.box_frame:
        refuse_first(table.cells, _pose_mistakes(scenes, own, found))
    if added and way_to_skip:
        log.warning(
            "%s: %d rows are in frames without label rows, and count as false. "
            "If those frames were never labelled, %s",
            *(path, added, way_to_skip),
        )
    if skipped and way_to_skip:
        log.warning("%s: %d rows are in frames that are not labelled; left out", path, skipped)
    return found


def poses_at(times: np.ndarray, other: Scene) -> np.ndarray | None:
    """The poses of `other` at these times, if it has them all."""
    frames = _same_frames(times, other.timestamps_us)
    return None if other.poses is None or (frames < 0).any() else other.poses[frames]


def _sensors_near(other: Scene, scene: Scene) -> Scene:
    """Move each sensor's frames onto the labelled times that they would meet if it were alone."""
    if not other.sensor_names or not len(scene):
        return other
    parts = on_own_clocks(other)
    for part in parts.values():
        frames = _same_frames(part.timestamps_us, scene.timestamps_us)
        part.timestamps_us = np.where(frames < 0, part.timestamps_us, scene.timestamps_us[frames])
    return on_one_clock(parts)


def _on_labels_clock(other: Scene, scene: Scene) -> np.ndarray:
    """Where boxes have their own times, a frame's number says more than its earliest time."""
    times = other.timestamps_us
    numbers = [one.extras.get("frame_numbers") for one in (other, scene)]
    if numbers[0] is None or numbers[1] is None:
        return times
    _, own, labelled = np.intersect1d(numbers[0], numbers[1], return_indices=True)
    moved = times.copy()
    moved[own] = scene.timestamps_us[labelled]
    # A whole step apart, the two files just count from different starts.
    agree = len(own) and np.median(abs(moved - times)[own]) < 0.75 * _step(times)
    return moved if agree and (np.diff(moved) > 0).all() else times


def _step(times: np.ndarray) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else np.inf


def _same_frames(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The frame of `known` at each time, one to one, within a third of a step; -1 for none."""
    return nearest_frames(times, known, min(_step(times) / 3, _step(known) / 3, _MOST_SLACK_US))


def _scored(times: np.ndarray, labelled: np.ndarray, unlabelled_frames: str) -> np.ndarray:
    """Which frames were looked at. With labels at a lower, regular rate, only those on its beat."""
    everywhere = np.full(len(times), unlabelled_frames != "skip")
    if unlabelled_frames != "auto" or len(labelled) < 2:
        return everywhere
    gaps = np.diff(labelled)
    step = np.quantile(gaps, 0.5, method="lower")
    beats = gaps / step
    on_beat = (abs(beats - beats.round()) <= 0.25) & (beats > 0.5)
    # Nearly the shortest step, since the frames of several sensors are unevenly spaced.
    short = np.quantile(np.diff(times), 0.02) if len(times) > 1 else np.inf
    if step < 1.4 * short or on_beat.mean() < 0.8:
        return everywhere
    # Beats are spread evenly over each gap, and go on before the first label and after the last.
    counted = np.append(0, np.cumsum(beats.round().clip(1)))
    outside = (times - times.clip(labelled[0], labelled[-1])) / (np.ptp(labelled) / counted[-1])
    phase = np.interp(times, labelled, counted) + outside
    wanted = np.setdiff1d(phase.round(), counted)
    beat = closest(wanted, phase)
    scored = np.zeros(len(times), bool)
    scored[beat[abs(phase[beat] - wanted) * step <= 0.51 * _step(times)]] = True
    return scored


def _extend(
    scene: Scene, other: Scene, times: np.ndarray, frames: np.ndarray, empty: np.ndarray
) -> np.ndarray:
    """Add `other`'s `empty` frames to the scene. Returns `frames` in the new numbering."""
    if not empty.any():
        return frames
    old, merged = scene.timestamps_us, np.union1d(scene.timestamps_us, times[empty])
    moved, new = np.searchsorted(merged, old), np.searchsorted(merged, times[empty])
    if scene.poses is not None:
        scene.poses = scene.poses[closest(merged, old)] if len(old) else None
    if scene.poses is not None and other.poses is not None:
        scene.poses[new] = other.poses[empty]
    # Its extras and names had an entry for each old frame.
    scene.timestamps_us, scene.extras, scene.frame_names = merged, {}, []
    scene.detections = scene.detections.with_(frames=moved[scene.detections.frames])
    if scene.labels is not None:
        scene.labels = scene.labels.with_(frames=moved[scene.labels.frames])
    frames = np.append(moved, -1)[frames]
    frames[empty] = new
    return frames


def _pose_mistakes(scenes: list[Scene], own: dict[str, Scene], found: list[Boxes]) -> list[str]:
    """A file without the ego's columns is in the world frame, unless the matches deny it."""
    in_world = in_ego = count = 0
    for scene, boxes in zip(scenes, found, strict=True):
        other, labels = own.get(scene.name), scene.labels
        if other is None or labels is None or (scene.poses is None) == (other.poses is None):
            continue
        boxes = boxes[sample(boxes, len(scenes))]
        local, local_labels = boxes, labels
        if scene.poses is not None:
            local_labels = to_ego(labels, scene.poses)
        elif other.poses is not None:
            local = to_ego(boxes, other.poses[closest(scene.timestamps_us, other.timestamps_us)])
        in_world += (nearest(as_complex(boxes.geometry), boxes.frames, labels, 2) >= 0).sum()
        in_ego += (nearest(as_complex(local.geometry), boxes.frames, local_labels, 2) >= 0).sum()
        count += len(boxes)
    if in_ego <= 1.2 * in_world + 0.05 * count:
        return []
    return [
        "of this file and the labels only one has the ego's columns, yet their boxes are in the "
        "same frame; give both files those columns, or --box-frame world to score the numbers "
        "as they stand"
    ]
