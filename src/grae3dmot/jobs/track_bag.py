"""Tracking a ROS bag into another, a message at a time."""

from collections.abc import Iterator

import numpy as np

from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.io.outputs import Output
from grae3dmot.core.scene import MAX_STEP_S
from grae3dmot.formats.ros.bag import BagMessage, open_bag
from grae3dmot.formats.ros.definitions import TRACKED_TYPE
from grae3dmot.formats.ros.frames import PlacedFrame
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.output import write_bag
from grae3dmot.formats.ros.stream import Stream
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.track_files import Tally
from grae3dmot.tracking.tracker import Tracker

_PAUSE_US = round((MAX_STEP_S - 1) * 1e6)


class FrameTracker:
    """A `Tracker` for frames whose boxes are in the world, and whose stamps are in known units."""

    def __init__(self, tracker: Tracker) -> None:
        tracker.reset()
        self._tracker, self._count, self._elapsed_us, self._last_us = tracker, 0, 0, 0

    def update(self, frame: PlacedFrame, class_names: list[str]) -> DetailedBoxes:
        """Track one frame. Its classes and those of the result are indices into `class_names`."""
        step_us = frame.stamp_us - self._last_us if self._count else 0
        # A clock that was set back is a pause. So is a long first step, and no mistake of unit.
        if step_us < 0 or (self._count == 1 and step_us > _PAUSE_US):
            step_us = _PAUSE_US
        # The boxes stay on the world's axes, so a sensor's tilt never reaches the tracker.
        boxes, origin = frame.boxes, np.zeros(7)
        if frame.ego is not None:
            origin[:3] = frame.ego[:3, 3]
        found = self._tracker.update(
            boxes.geometry - origin,
            boxes.scores,
            [class_names[kind] for kind in boxes.classes.tolist()],
            (self._elapsed_us + step_us) / 1e6,
            velocities=boxes.velocities,
            ego_pose=None if frame.ego is None else origin[:4],
        )
        self._count, self._last_us = self._count + 1, frame.stamp_us
        self._elapsed_us += step_us
        return DetailedBoxes(
            found.boxes + origin,
            np.array([class_names.index(name) for name in found.classes], np.int64),
            found.scores,
            found.velocities,
            found.ids,
            np.zeros(len(found), np.int64),
            np.zeros(len(found), np.uint8),
            found.sources,
            found.covariances,
            found.ages_s,
            found.hits,
            found.unseen_s,
            found.yaw_rates,
        )


def track_bag(source: Source, tracker: Tracker, output: Output) -> Tally:
    """Track a bag into a bag. The reader checks the units, so build `tracker` not to."""
    assert source.detections is not None
    tally, ids, stepper = Tally(output.path), set(), FrameTracker(tracker)

    def messages(stream: Stream, message_type: str) -> Iterator[BagMessage]:
        names, world = stream.placer.class_names, stream.placer.world
        for item in progress(stream, "tracking", " messages"):
            if isinstance(item, BagMessage):
                yield item
                continue
            log_ns, frame = item
            tracks = stepper.update(frame, names)
            for topic, data in serialised(tracks, names, message_type, frame.stamp_ns, world):
                yield BagMessage(topic, log_ns, data)
            ids.update(tracks.ids.tolist())
            tally.frames += 1
            tally.rows += len(tracks)
            tally.predictions += int((tracks.sources < 0).sum())
            tally.detections += len(frame.boxes) + frame.broken
            tally.left_out["broken"] += frame.broken

    with open_bag(source.detections) as bag, output.writing() as path:
        stream = Stream(bag, source, "detections")
        message_type = TRACKED_TYPE[stream.topic.type]
        write_bag(path, messages(stream, message_type), message_type, bag)
        Provenance().save_beside(path)  # an earlier, offline output has one
    tally.tracks = len(ids)
    tally.left_out.update(tracker.left_out)
    return tally
