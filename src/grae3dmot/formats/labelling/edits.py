"""Telling the boxes that a person made from those that a program wrote.

A tool keeps no record of who drew a box, and CVAT makes a keyframe of each one that it imports. So
every box that we write has a stamp: an attribute that repeats its id, class and numbers. Tools copy
attributes unchanged, so a box that no longer fits its stamp has been edited.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

STAMP = "as_written"
ATTRIBUTES = {"score", "confidence", "velocity", "predicted", "interpolated", "keyframe", "locked"}
ATTRIBUTES |= {"box_class", STAMP}


@dataclass(slots=True)
class Box:
    """A cuboid of a labelling tool."""

    track: str  # the file's key for its object
    label: str  # the class of that object
    geometry: list[float]  # x, y, z, length, width, height and yaw, in the ego's frame
    attributes: dict[str, Any]
    name: str = ""  # the object's id, where it has one beside the key

    def says(self, attribute: str) -> bool | None:
        """Return a yes-or-no attribute, which tools also store as text, or None without it."""
        value = self.attributes.get(attribute)
        return None if value is None else str(value).lower() in ("true", "1", "1.0")

    @property
    def score(self) -> Any:
        """The score under either of its usual names, or None."""
        return self.attributes.get("score", self.attributes.get("confidence"))


class Stamp(NamedTuple):
    """A box as we wrote it."""

    name: str
    label: str
    geometry: tuple[float, float, float, float, float, float, float]


_STAMPS = msgspec.json.Decoder(Stamp)


def stamp(box: Box) -> str:
    """Return the value of the box's `STAMP` attribute."""
    return msgspec.json.encode([box.name, box.label, box.geometry]).decode()


def settle(boxes: list[Box], rounding: float) -> None:
    """Set the `name` and the attribute `locked` of each box of one sequence, given in frame order.

    `rounding` is the most, in metres or radians, by which the tool changes a number unasked. An
    unedited box gets its exact numbers back, and an edited one loses what described the old one.
    """
    stamps = list(map(_stamp_of, boxes))
    fitting = [
        s if s and _fits(b, s, rounding) else None for b, s in zip(boxes, stamps, strict=True)
    ]
    regrouped = _regrouped(boxes, fitting)
    for box, written, fits in zip(boxes, stamps, fitting, strict=True):
        is_keyframe = not (box.says("keyframe") is False or box.says("interpolated"))
        if written is None:
            locked = is_keyframe and _is_a_persons(box)
        elif fits:
            box.geometry = list(fits.geometry)
            locked = is_keyframe and (bool(box.says("locked")) or box.track in regrouped)
        else:
            locked = is_keyframe
            for stale in ("velocity", "predicted", "box_class", *["score"] * locked):
                box.attributes.pop(stale, None)
        if box.track in regrouped:
            box.attributes.pop("box_class", None)
        box.attributes["locked"] = locked
        box.attributes["predicted"] = bool(box.says("predicted")) and not locked
    _name_tracks(boxes, stamps, fitting)


def _stamp_of(box: Box) -> Stamp | None:
    try:
        return _STAMPS.decode(text) if (text := box.attributes.get(STAMP)) else None
    except (msgspec.DecodeError, TypeError):  # somebody has typed into it
        return None


def _fits(box: Box, written: Stamp, rounding: float) -> bool:
    *shifts, turn = (now - then for now, then in zip(box.geometry, written.geometry, strict=True))
    return all(abs(d) <= rounding for d in (*shifts, (turn + math.pi) % math.tau - math.pi))


def _is_a_persons(box: Box) -> bool:
    """Of a keyframe without a stamp. Where nothing is stated, a score betrays a program."""
    stated = [mark for mark in (box.says("locked"), box.says("keyframe")) if mark is not None]
    return any(stated) if stated else box.score is None and not box.says("predicted")


def _regrouped(boxes: list[Box], fitting: list[Stamp | None]) -> set[str]:
    """The tracks that a person has joined, split or given another class."""
    pairs = [(box, own) for box, own in zip(boxes, fitting, strict=True) if own]
    links = {(box.track, own.name) for box, own in pairs}
    tracks, names = Counter(track for track, _ in links), Counter(name for _, name in links)
    return {track for track, name in links if tracks[track] > 1 or (name and names[name] > 1)} | {
        box.track for box, own in pairs if box.label != own.label
    }


def _name_tracks(boxes: list[Box], stamps: list[Stamp | None], fitting: list[Stamp | None]) -> None:
    """Give each track the best of its names that no other track has a better right to.

    CVAT numbers tracks anew, and copies attributes when a track is split or a box is pasted.
    """
    names: dict[str, str] = {}
    taken: set[str] = set()
    for offers in (
        [box.name for box in boxes],
        [own and own.name for own in fitting],
        [own and own.name for own in stamps],
        [None if own else box.track for box, own in zip(boxes, stamps, strict=True)],
    ):
        for box, name in zip(boxes, offers, strict=True):
            if name and box.track not in names and name not in taken:
                names[box.track] = name
                taken.add(name)
    used = taken | {own.name for own in stamps if own}
    last = max((int(name) for name in used if name.isdecimal() and len(name) < 19), default=-1)
    new: dict[str, str] = defaultdict(lambda: str(last + 1 + len(new)))
    for box, own in zip(boxes, fitting, strict=True):
        is_detection = own and not own.name and not box.attributes["locked"]
        box.name = "" if is_detection else names.get(box.track) or new[box.track]
