"""GRAE's rollout. Tracks keep copies of the network's outputs, so no gradient crosses frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.grae.association import Associated
from grae3dmot.models.grae.network import Network
from grae3dmot.models.grae.track_head import TrackHeadOutput
from grae3dmot.models.torch_runtime import as_arrays, as_tensors
from grae3dmot.tracking.associators.grae.associator import GraeStream
from grae3dmot.tracking.associators.grae.batch import Batch
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.grae.targets import track_targets
from grae3dmot.training.rollout import Rollout, RunningClip
from grae3dmot.training.targets import pair_targets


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

    def update(self, clips: list[_GraeClip]) -> GraeStep:
        """Assign by the last round's logits. A pair's target is taken before the assignment."""
        engines, wanted = [clip.engine for clip in clips], []
        batch = Batch([clip.stream for clip in clips], engines)
        outputs = self.network(*as_tensors(batch.pair_inputs, self.network.device))
        logits, m = as_arrays([outputs.logits[-1], outputs.detection_features])
        for engine, scored in zip(engines, batch.pairs(logits), strict=True):
            about = self._weights(engine), self.by_object
            wanted.append(pair_targets(engine.detections, engine.tracks, *scored[:2], *about))
            engine.update(scored)
        batch.remember(m)
        step = GraeStep(outputs, self._joined(wanted))
        if self.network.track_head is not None:
            self._run_track_head(step, batch, clips)
        return step

    def _run_track_head(self, step: GraeStep, batch: Batch, clips: list[_GraeClip]) -> None:
        inputs, pair_tracks = batch.track_inputs()
        *tables, rows = as_tensors([*inputs, pair_tracks], self.network.device)
        m, z = step.associated.detection_features, step.associated.pair_features
        step.records = tables[inputs._fields.index("records")]
        step.head = head = self.network.track_head(*tables, m, z, rows)
        batch.apply_track_head(as_arrays(head))
        wanted = []
        for clip in clips:
            engine, labelled = clip.engine, clip.labelled
            about = labelled.view, self._weights(engine), engine.rules["merge_classes"][0]
            wanted.append(track_targets(engine.tracks, labelled.labels, *about))
        step.track_targets = self._joined(wanted)

    def _joined(self, targets: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(targets)).to(self.network.device)

    def _weights(self, engine: Engine) -> np.ndarray:
        """Weigh each class's losses. A crowded clip must not drown out a quiet one."""
        crowding = 1 + len(engine.tracks) / 10 if self.network.track_head else 1
        return self.class_weights / crowding**0.5
