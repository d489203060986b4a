"""How to read a user's files: the command's reading options, and `extract` in params.yaml."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator

from grae3dmot.core.names import plain_class
from grae3dmot.core.settings import Settings

AngleUnit = Literal["rad", "deg"]
LengthUnit = Literal["m", "cm", "mm", "ft"]
_matched: ContextVar[set[str]] = ContextVar("matched")


class ReadSettings(Settings):
    """What the user states about their files: units, axes, names, topics and frames.

    What is stated is believed. What is unset is the usual, unless the numbers deny it.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)  # YAML reads class 1 as a number

    # of the detections' scores; if unset, the format's usual one
    score_scale: Literal["probability", "logit", "percent"] | None = None
    class_map: dict[str, str] = {}  # our name for each of your classes
    check_units: bool = True  # refuse numbers that look like another unit or frame

    # a bag's topic of detections or tracks, or one for each sensor; found if unset
    topic: str | list[str] | None = None
    label_topic: str | None = None  # a bag's topic of labels; found if unset
    world_frame: str | None = None  # a bag's frame that stands still; found if unset
    ego_frame: str | None = None  # a bag's frame of the vehicle; found if unset

    columns: dict[str, str] = {}  # our name for each of a table's columns
    # of a table's timestamps; if unset, seconds unless they leave doubt
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    # in Hz; it turns a table's frame numbers into times
    frame_rate: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    angle_unit: AngleUnit | None = None  # of a table's angles; if unset, rad
    ego_angle_unit: AngleUnit | None = None  # of `ego_yaw` alone; if unset, `angle_unit`
    length_unit: LengthUnit | None = None  # of a table's places, sizes and speeds; if unset, m
    size_unit: LengthUnit | None = None  # of its sizes alone; if unset, `length_unit`
    axes: Literal["z-up", "camera"] | None = None  # of a table; if unset, z-up
    box_frame: Literal["ego", "world"] | None = None  # of boxes beside a pose; if unset, ego
    # whether a frame without label rows is empty, or is not scored
    unlabelled_frames: Literal["auto", "empty", "skip"] = "auto"

    @field_validator("topic")
    @classmethod
    def _one_as_text(cls, topic: str | list[str] | None) -> str | list[str] | None:
        """So that the command and Python give one topic the same fingerprint."""
        return topic[0] if isinstance(topic, list) and len(topic) == 1 else topic

    @property
    def topics(self) -> list[str]:
        """The stated topics, be they none, one or several."""
        return [self.topic] if isinstance(self.topic, str) else self.topic or []

    def class_name(self, name: object) -> str:
        """Return a class's plain name after `class_map`, whatever its letter case."""
        plain = plain_class(name)
        entries = [old for old in self.class_map if plain_class(old) == plain]
        note_matched(entries)
        return plain_class(self.class_map[entries[0]] if entries else plain)


@contextmanager
def matched_classes() -> Iterator[set[str]]:
    """Yield a set that gathers the entries of a `class_map` which the block's files have met."""
    before = _matched.set(entries := set[str]())
    try:
        yield entries
    finally:
        _matched.reset(before)
        note_matched(entries)


def note_matched(entries: Iterable[str]) -> None:
    """Add to the set of `matched_classes`, which a worker's process cannot reach itself."""
    _matched.get(set()).update(entries)
