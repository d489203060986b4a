"""A network's settings, and the features that it reads. The defaults are the `default` preset's."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from grae3dmot.core.errors import listing
from grae3dmot.core.settings import Natural, Positive, Settings

FAMILIES = ("grae", "3dmotformer")
SegmentOps = Literal["torch", "torch_scatter"]
Width = Annotated[int, Field(ge=8, le=1024)]


class ModelSettings(Settings):
    """The architecture of a network, as the `model` section sets it and its weights state it."""

    # or `3dmotformer`, which reads only `width`, `heads`, `rounds`, `spatial_radius` and `dropout`;
    # choose it by its preset
    family: str = "grae"
    geometry: Literal["object", "map"] = "object"  # the frame that features are measured in
    width: Width = 16  # C, the length of a feature vector
    heads: Annotated[int, Field(ge=1, le=64)] = 2  # of attention
    rounds: Annotated[int, Field(ge=1, le=8)] = 1  # of association
    edge: Literal["g_i", "f_i", "f_j-f_i", "g_j-g_i"] = "g_j-g_i"  # the spatial edge's input
    spatial_radius: Positive = math.inf  # d_S, the longest spatial edge in metres
    neighbours: Natural = 4  # per detection, itself included; 0 for all
    candidates: Natural = 5  # gated detections per track; 0 for every pair
    other_class_candidates: Natural = 0  # close detections of other classes that a track sees
    track_feature: bool = True  # whether a track carries a learned feature from frame to frame
    track_head: bool = True  # learned confidence and filter gains
    pair_width: Width = 48  # hidden units that read a pair, in the object's frame
    head_width: Width = 48  # hidden units of the track head's motion part
    confidence_width: Width = 64  # hidden units of its confidence part
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0  # in training

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.family not in FAMILIES:
            raise ValueError(f"unknown family '{self.family}'; choose {listing(FAMILIES)}")
        if self.width % 4 or self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of 4 and of heads")
        return self

    @property
    def has_complete_graphs(self) -> bool:
        """Whether it compares all with all, as the paper does. It then takes one frame a call."""
        return not (self.neighbours and self.candidates)


class Features(Settings):
    """The columns of each input, by their names in the family's `features.py`."""

    node: list[str]  # then the class, one-hot
    edge: list[str]  # then the difference of the classes
    pair: list[str]
    track: list[str]  # then the class
    record: list[str]  # then the class; all that the confidence reads
    position_terms: list[str]  # along and across for each vector that may move the centre
    velocity_terms: list[str]

    @classmethod
    def of(cls, **lists: str) -> Self:
        """From names with spaces between them."""
        return cls(**{name: text.split() for name, text in lists.items()})
