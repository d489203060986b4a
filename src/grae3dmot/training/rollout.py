"""Tracking several clips side by side, through the tracker's own engine, with gradients."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.families import exportable
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.state import Frame
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.data.streams import LabelledFrame

Graph = dict[str, Any]  # one clip's inputs by name, as arrays or tensors
Bounds = dict[str, slice]  # where one clip's rows of each input lie in a batch
Step = TypeVar("Step")


@dataclass
class RunningClip:
    """One clip's tracker, and the frame that it is at."""

    engine: Engine
    labelled: LabelledFrame = field(init=False)
    frame: Frame = field(init=False)


C = TypeVar("C", bound=RunningClip)


class Rollout(ABC, Generic[C, Step]):
    """Each clip has an engine, and their graphs go through the network as one."""

    def __init__(self, network: Any, card: Card) -> None:
        self.network, self.card = network, card
        self.indices = exportable(network).indices
        self.clips: dict[int, C] = {}

    def advance(self, frames: list[LabelledFrame]) -> Step:
        """Track the next frame of each clip, and return what the losses need."""
        for index, labelled in enumerate(frames):
            if labelled.new_rules is not None:
                rules = self.card.tracker.model_copy(update=labelled.new_rules)
                self.clips[index] = self.start(rules)
            clip = self.clips[index]
            clip.labelled = labelled
            clip.engine.predict(labelled.step_s, labelled.ego)
            clip.frame = clip.engine.select(labelled.boxes)
        graphs = [self.graph(clip) for clip in self.clips.values()]
        inputs, bounds = collated(graphs, self.indices, self.network.device)
        outputs = self.network(**inputs)
        return self.update(outputs, list(zip(self.clips.values(), graphs, bounds, strict=True)))

    @abstractmethod
    def start(self, rules: Method) -> C:
        """Make the tracker of a new clip."""

    @abstractmethod
    def graph(self, clip: C) -> Graph:
        """Gather the network's inputs for the clip's frame."""

    @abstractmethod
    def update(self, outputs: Any, clips: list[tuple[C, Graph, Bounds]]) -> Step:
        """Update each clip's tracks from its rows of the outputs, and add the targets."""


def collated(
    graphs: Sequence[Graph], indices: Mapping[str, tuple[str, ...]], device: torch.device
) -> tuple[dict[str, Tensor], list[Bounds]]:
    """Join graphs into one on `device`, and say where each lies in it.

    `indices` names the inputs that hold rows of others, as in `Exportable`; -1 stands for no row.
    Complete graphs differ in width, and are padded with zeros, which are masked edges.
    """
    ends = {name: np.cumsum([0, *(len(g[name]) for g in graphs)]).tolist() for name in graphs[0]}
    spans = {name: [slice(*span) for span in pairwise(stops)] for name, stops in ends.items()}
    bounds = [{name: spans[name][place] for name in spans} for place in range(len(graphs))]
    inputs = {}
    for name in graphs[0]:
        shape, parts = max(graph[name].shape[1:] for graph in graphs), []
        for graph, own in zip(graphs, bounds, strict=True):
            part = graph[name]
            if part.shape[1:] != shape:
                part = np.pad(part, [(0, 0), (0, shape[0] - part.shape[1]), (0, 0)][: part.ndim])
            if name in indices:
                part = part + (part >= 0) * np.array([own[of].start for of in indices[name]])
            parts.append(torch.as_tensor(part))
        inputs[name] = torch.cat(parts).to(device)
    return inputs, bounds
