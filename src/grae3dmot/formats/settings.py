"""How to read a user's files: the command's reading options, and `extract` in params.yaml."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from grae3dmot.core.names import plain_class
from grae3dmot.core.settings import Settings

AngleUnit = Literal["rad", "deg"]
LengthUnit = Literal["m", "cm", "mm", "ft"]


class ReadSettings(Settings):
    """What the user states about their files: units, axes, names, topics and frames."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # YAML reads class 1 as a number

    score_scale: Literal["probability", "logit", "percent"] | None = None  # None: the format's
    class_map: dict[str, str] = {}
    check_units: bool = True  # refuse numbers that look like another unit or frame

    # For ROS bags. None: found in the bag.
    topic: str | None = None  # of detections or tracks
    label_topic: str | None = None
    world_frame: str | None = None
    ego_frame: str | None = None

    # The rest is for tables.
    columns: dict[str, str] = {}  # our name for each of theirs
    time_unit: Literal["s", "ms", "us", "ns"] | None = None  # None: seconds, unless in doubt
    frame_rate: Annotated[float, Field(ge=0.001, le=1000)] | None = None  # Hz
    # A unit that is stated is believed. None is the usual one, unless the numbers deny it.
    angle_unit: AngleUnit | None = None  # None: rad
    ego_angle_unit: AngleUnit | None = None  # None: angle_unit
    length_unit: LengthUnit | None = None  # None: m
    size_unit: LengthUnit | None = None  # None: length_unit
    axes: Literal["z-up", "camera"] | None = None  # None: z-up
    box_frame: Literal["ego", "world"] | None = None  # of boxes beside an ego pose; None: ego
    unlabelled_frames: Literal["auto", "empty", "skip"] = "auto"

    def class_name(self, name: object) -> str:
        """Return a class's plain name after `class_map`, whatever its letter case."""
        plain = plain_class(name)
        mapped = (new for old, new in self.class_map.items() if plain_class(old) == plain)
        return plain_class(next(mapped, plain))
