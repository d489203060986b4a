"""GRAE's rollout. Tracks keep copies of the network's outputs, so no gradient crosses frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.grae.association import Associated
from grae3dmot.models.grae.layers import joined
from grae3dmot.models.grae.network import Network
from grae3dmot.models.grae.track_head import TrackHeadOutput
from grae3dmot.models.stages import TrackInputs
from grae3dmot.models.torch_runtime import as_arrays
from grae3dmot.tracking.associators.grae.associator import GraeStream, apply_track_head
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.grae.targets import track_targets
from grae3dmot.training.rollout import Bounds, Graph, Rollout, RunningClip, collated
from grae3dmot.training.targets import pair_targets

_HEAD_INDICES = {"taken": ("nodes",), "pair_tracks": ("tracks",)}


@dataclass
class GraeStep:
    """The network's outputs for one frame of each clip, with what the labels want of them."""

    associated: Associated
    pair_targets: Tensor
    head: TrackHeadOutput | None = None
    records: Tensor | None = None  # what the confidence read
    track_targets: Tensor | None = None


@dataclass
class _GraeClip(RunningClip):
    stream: GraeStream


class GraeRollout(Rollout[_GraeClip, GraeStep]):
    """Scores the pairs, assigns them, and then runs the track head if there is one."""

    def __init__(
        self, network: Network, card: Card, class_weights: np.ndarray, by_object: bool
    ) -> None:
        super().__init__(network, card)
        self.class_weights, self.by_object = class_weights, by_object

    def start(self, rules: Method) -> _GraeClip:
        """Make an engine that leaves the confidence to the track head, if there is one."""
        return _GraeClip(Engine(rules, self.card.model.track_head), GraeStream(self.card))

    def graph(self, clip: _GraeClip) -> Graph:
        """Gather the clip's `PairInputs`."""
        return clip.stream.pair_inputs(clip.frame, clip.engine.tracks)._asdict()

    def update(self, outputs: Associated, clips: list[tuple[_GraeClip, Graph, Bounds]]) -> GraeStep:
        """Assign by the last round's logits. A pair's target is taken before the assignment."""
        logits, m = as_arrays([outputs.logits[-1], outputs.detection_features])
        wanted = []
        for clip, _, own in clips:
            engine, frame = clip.engine, clip.frame
            scored = clip.stream.pairs(frame, engine.tracks, logits[own["pairs"]])
            about = self._weights(engine), self.by_object
            wanted.append(pair_targets(frame.detections, engine.tracks, *scored[:2], *about))
            engine.assign(scored)
            engine.update()
            clip.stream.remember(frame, engine.tracks, m[own["nodes"]])
        step = GraeStep(outputs, self._joined(wanted))
        if self.network.track_head is not None:
            self._run_track_head(step, clips)
        return step

    def _run_track_head(self, step: GraeStep, clips: list[tuple[_GraeClip, Graph, Bounds]]) -> None:
        graphs = []
        for clip, graph, _ in clips:
            tracks = clip.stream.track_inputs(clip.frame, clip.engine.tracks)
            first_stage = {name: graph[name] for name in ("nodes", "pair_tracks")}
            graphs.append(tracks._asdict() | first_stage | {"taken": tracks.taken - 1})
        inputs, bounds = collated(graphs, _HEAD_INDICES, self.network.device)
        inputs["taken"] += 1  # the head counts from 1, and has 0 for none
        step.records = inputs["records"]
        step.head = head = self.network.track_head(
            *(inputs[name] for name in TrackInputs._fields),
            step.associated.detection_features,
            joined(step.associated.pair_features),
            inputs["pair_tracks"],
        )
        outputs, wanted = as_arrays(head), []
        for (clip, *_), own in zip(clips, bounds, strict=True):
            engine, frame, labelled = clip.engine, clip.frame, clip.labelled
            own_outputs = (output[own["tracks"]] for output in outputs)
            apply_track_head(engine.tracks, frame.stream, frame.rules, *own_outputs)
            about = labelled.view, self._weights(engine), frame.rules["merge_classes"][0]
            wanted.append(track_targets(engine.tracks, labelled.labels, *about))
        step.track_targets = self._joined(wanted)

    def _joined(self, targets: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(targets)).to(self.network.device)

    def _weights(self, engine: Engine) -> np.ndarray:
        """Weigh each class's losses. A crowded clip must not drown out a quiet one."""
        crowding = 1 + len(engine.tracks) / 10 if self.network.track_head else 1
        return self.class_weights / crowding**0.5
