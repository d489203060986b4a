"""Tracking several clips side by side, through the tracker's own engine, with gradients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.data.streams import LabelledFrame

Step = TypeVar("Step")


@dataclass
class RunningClip:
    """One clip's tracker, and the frame that it is at."""

    engine: Engine
    labelled: LabelledFrame = field(init=False)


C = TypeVar("C", bound=RunningClip)


class Rollout(ABC, Generic[C, Step]):
    """Each clip has an engine, and their graphs go through the network as one."""

    def __init__(self, network: Any, card: Card) -> None:
        self.network, self.card = network, card
        self.clips: dict[int, C] = {}

    def advance(self, frames: list[LabelledFrame]) -> Step:
        """Track the next frame of each clip, and return what the losses need."""
        for index, labelled in enumerate(frames):
            if labelled.new_rules is not None:
                rules = self.card.tracker.model_copy(update=labelled.new_rules)
                self.clips[index] = self.start(rules)
            clip = self.clips[index]
            clip.labelled = labelled
            clip.engine.select(labelled.boxes, labelled.step_s, labelled.ego)
        return self.update(list(self.clips.values()))

    @abstractmethod
    def start(self, rules: Method) -> C:
        """Make the tracker of a new clip."""

    @abstractmethod
    def update(self, clips: list[C]) -> Step:
        """Run the network on the clips' frames, update their tracks, and add the targets."""
