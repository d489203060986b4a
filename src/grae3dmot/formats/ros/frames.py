"""From messages to frames of boxes in the world, for a bag and for a live node alike."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes, check_boxes, check_count, without_weak_broken
from grae3dmot.core.errors import GraeError
from grae3dmot.core.names import plain_class
from grae3dmot.core.scene import MIN_STEP_S
from grae3dmot.formats.ros.objects import Objects, frame_name
from grae3dmot.formats.ros.transforms import REACH_NS, Transforms, is_world
from grae3dmot.formats.source import Source

SAME_TIME_NS = round(MIN_STEP_S * 1e9) + 2000  # closer stamps are one frame, even when rounded


@dataclass
class Frame:
    stamp_ns: int
    frame_id: str  # that the boxes came in
    boxes: Boxes  # in the world
    ego: np.ndarray | None  # 4×4, world from ego
    broken: int  # weak boxes that were left out

    @property
    def stamp_us(self) -> int:
        return (self.stamp_ns + 500) // 1000


class Placer:
    """Places boxes by its `transforms`, and numbers their classes and ids as they first appear."""

    def __init__(self, source: Source, world: str, transforms: Transforms, role: str) -> None:
        self.world, self.transforms, self._source, self._role = world, transforms, source, role
        self.class_names: list[str] = []  # as the messages spell them, unless they are renamed
        self.id_numbers: dict[str, int] = {}
        self._class_numbers: dict[str, int] = {}

    def frame(self, messages: list[Objects], place: str, reach_ns: int = REACH_NS) -> Frame:
        """One frame from messages of one time. It raises `NoTransform` if they cannot be placed."""
        check_count(sum(map(len, messages)), place)
        boxes = Boxes.concatenate([self._boxes(objects, reach_ns) for objects in messages])
        broken = 0
        if self._role == "detections":
            boxes.scores = self._source.probabilities(boxes.scores)
            boxes, broken = without_weak_broken(boxes, lambda row: f"{place}, box {row + 1}")
        else:
            check_boxes(boxes, lambda row: f"{place}, box {row + 1}", any_score=True)
            ids = [name for objects in messages for name in objects.ids]
            if "" in ids or len(set(ids)) < len(ids):
                cause = "a box has no id" if "" in ids else "two boxes have the same id"
                raise GraeError(f"{place}: {cause}, so this topic cannot hold {self._role}")
            boxes.ids[:] = [self.id_numbers.setdefault(name, len(self.id_numbers)) for name in ids]
        first = messages[0]
        return Frame(first.stamp_ns, first.frame_id, boxes, self._ego(first), broken)

    def _boxes(self, objects: Objects, reach_ns: int) -> Boxes:
        if not len(objects):  # its header may well name no frame
            return Boxes.of()
        pose = self.transforms.pose(self.world, objects.frame_id, objects.stamp_ns, reach_ns)
        geometry, velocities = objects.upright(pose)
        classes = {name: self._class_number(name) for name in dict.fromkeys(objects.classes)}
        return Boxes.of(geometry, [classes[c] for c in objects.classes], objects.scores, velocities)

    def _class_number(self, name: str) -> int:
        ours = self._source.settings.class_name(name)
        if ours not in self._class_numbers:
            self._class_numbers[ours] = len(self.class_names)
            self.class_names.append(name if ours == plain_class(name) else ours)
        return self._class_numbers[ours]

    def _ego(self, objects: Objects) -> np.ndarray | None:
        """It only tells each box's range, so the nearest known pose will do."""
        transforms, world, frame = self.transforms, self.world, objects.frame_id
        if (given := self._source.settings.ego_frame) is not None:
            names = [name for name in [frame_name(given)] if transforms.connects(world, name)]
        elif frame and not is_world(frame) and not transforms.moves(world, frame):
            return None  # a sensor on a pole, say, and base_link is one of the things that it sees
        else:
            names = [name for name in ("base_link", frame) if transforms.moves(world, name)]
        return transforms.pose(world, names[0], objects.stamp_ns, None) if names else None
