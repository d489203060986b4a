"""From messages to frames of boxes in the world, for a bag and for a live node alike."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes, check_boxes, check_count, is_broken
from grae3dmot.core.errors import GraeError
from grae3dmot.core.names import plain_class
from grae3dmot.formats.ros.objects import Objects, frame_name
from grae3dmot.formats.ros.transforms import REACH_NS, LookupTime, NoTransform, Transforms, is_world
from grae3dmot.formats.source import Source

_TILT_DEGREES = 5.0  # the ends of a car are then 0.2 m from those of its upright box

# What `Placer` notes of a message.
BROKEN_BOX = "hold a broken box, which is left out"
OFF_SCALE = "hold a score on another scale, whose box is left out"
UNPLACED_BOX = "hold a box without a transform, which is left out"
TILTED_BOX = "hold a box whose pitch and roll are dropped, since tracks are upright"


@dataclass
class PlacedFrame:
    """One sensor's boxes of one stamp, upright in the world."""

    stamp_ns: int
    frame_id: str  # that the boxes came in
    boxes: Boxes
    ego: np.ndarray | None  # 4×4, world from ego
    broken: int  # boxes that were left out
    sensor: str | None = None  # None for a lone topic's first

    @property
    def stamp_us(self) -> int:
        """The stamp, rounded to whole microseconds."""
        return (self.stamp_ns + 500) // 1000


class Placer:
    """Places boxes by its `transforms`, and numbers their classes and ids as they first appear.

    It tells `transforms.note` of all that it leaves out.
    """

    def __init__(self, source: Source, world: str, transforms: Transforms, role: str) -> None:
        self.world, self.transforms, self._source, self._role = world, transforms, source, role
        self.class_names: list[str] = []  # as the messages spell them, unless they are renamed
        self.id_numbers: dict[str, int] = {}
        self._class_numbers: dict[str, int] = {}
        self._by_spelling: dict[str, int] = {}

    def frame(self, messages: list[Objects], place: str, may_wait: bool = False) -> PlacedFrame:
        """Make one frame of the messages of one stamp, or raise `NoTransform` if no box has one.

        A caller that `may_wait` gets that error unless every box's transform has arrived.
        """
        count = sum(map(len, messages))
        check_count(count, place)
        missing: list[NoTransform] = []
        poses = [self._poses(one, 0 if may_wait else REACH_NS, missing) for one in messages]
        rows = np.flatnonzero(~np.isnan(np.concatenate(poses)[:, 0, 0]))
        if missing and (may_wait or not len(rows)):
            raise missing[0]
        if missing:
            self.transforms.note(UNPLACED_BOX, str(missing[0]))
        parts, tilts = zip(*map(self._boxes, messages, poses), strict=True)
        boxes = Boxes.concatenate(parts).with_(sources=np.arange(count)) if parts[1:] else parts[0]
        boxes = boxes if len(rows) == count else boxes[rows]
        if self._role == "detections":
            boxes = self._sound(boxes)
        else:
            check_boxes(boxes, lambda row: f"{place}, box {rows[row] + 1}", any_score=True)
            ids = [name for objects in messages for name in objects.ids]
            if "" in ids or len(set(ids)) < len(ids):
                cause = "a box has no id" if "" in ids else "two boxes have the same id"
                raise GraeError(f"{place}: {cause}, so this topic cannot hold {self._role}")
            boxes.ids[:] = [self.id_numbers.setdefault(ids[r], len(self.id_numbers)) for r in rows]
        if (tilt := np.concatenate(tilts)[boxes.sources].max(initial=0)) > _TILT_DEGREES:
            self.transforms.note(TILTED_BOX, f"a box leans by {tilt:.0f}° in '{self.world}'")
        first = messages[0]
        return PlacedFrame(
            first.stamp_ns, first.frame_id, boxes, self._ego(first), count - len(boxes)
        )

    def _poses(self, objects: Objects, reach_ns: int, missing: list[NoTransform]) -> np.ndarray:
        """(N, 4, 4) the world from each box's frame, or NaN with the cause in `missing`."""
        poses = np.full((len(objects), 4, 4), np.nan)
        for (frame, stamp), rows in objects.headers.items():
            time = LookupTime(stamp, objects.arrival)
            try:
                poses[rows] = self.transforms.pose(self.world, frame, time, reach_ns)
            except NoTransform as error:
                missing.append(error)
        return poses

    def _boxes(self, objects: Objects, poses: np.ndarray) -> tuple[Boxes, np.ndarray]:
        geometry, velocities, tilts = objects.upright(poses)
        numbers = list(map(self._class_number, objects.classes))
        return Boxes.of(geometry, numbers, objects.scores, velocities), tilts

    def _sound(self, boxes: Boxes) -> Boxes:
        """The detections that are not broken, whatever their score: it is often only a default."""
        boxes.scores = self._source.probabilities(boxes.scores)
        if (sound := ~is_broken(boxes)).all():
            return boxes
        whole = ~is_broken(boxes, any_score=True)
        for what, bad in ((BROKEN_BOX, ~whole), (OFF_SCALE, whole & ~sound)):
            if bad.any():
                try:
                    check_boxes(boxes[bad][:1], f"box {boxes.sources[bad][0] + 1}".format)
                except GraeError as error:
                    self.transforms.note(what, str(error))
        return boxes[sound]

    def _class_number(self, name: str) -> int:
        if name not in self._by_spelling:
            ours = self._source.settings.class_name(name)
            if ours not in self._class_numbers:
                self._class_numbers[ours] = len(self.class_names)
                self.class_names.append(name if ours == plain_class(name) else ours)
            self._by_spelling[name] = self._class_numbers[ours]
        return self._by_spelling[name]

    def _ego(self, objects: Objects) -> np.ndarray | None:
        """It only tells each box's range, so the nearest known pose will do."""
        transforms, world, frame = self.transforms, self.world, objects.frame_id
        time = LookupTime(objects.stamp_ns, objects.arrival)
        if (given := self._source.settings.ego_frame) is not None:
            names = [name for name in [frame_name(given)] if transforms.connects(world, name, time)]
        elif frame and not is_world(frame) and not transforms.moves(world, frame, time):
            return None  # a sensor on a pole, say, and base_link is one of the things that it sees
        else:
            names = [name for name in ("base_link", frame) if transforms.moves(world, name, time)]
        return transforms.pose(world, names[0], time, None) if names else None
