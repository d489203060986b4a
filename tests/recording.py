"""What goes into and comes out of a network during a real run."""

from dataclasses import dataclass, field

import numpy as np
import torch
from support import scene_of

from grae3dmot import Tracker
from grae3dmot.models.stages import PAIR_OUTPUTS, TRACK_OUTPUTS
from grae3dmot.models.torch_runtime import TorchRuntime
from grae3dmot.tracking.associators.grae.associator import Grae


@dataclass
class Call:
    detections: np.ndarray
    tracks: np.ndarray
    pairs: tuple = ()  # PairInputs
    updated: tuple = ()  # TrackInputs
    outputs: dict = field(default_factory=dict)

    @property
    def pair_tensors(self):
        return list(map(torch.tensor, self.pairs))

    @property
    def track_tensors(self):
        return list(map(torch.tensor, self.updated))


class Recorder(Grae):
    """Runs the weights on torch, and keeps a `Call` for each frame."""

    can_batch = False

    def __init__(self, weights):
        super().__init__(weights.card, self)
        self.torch, self.calls = TorchRuntime(weights.network(), "cpu"), []

    def associate(self, frame, tracks):
        self.calls.append(Call(frame.detections.copy(), tracks.copy()))
        return super().associate(frame, tracks)

    def score_pairs(self, inputs):
        call, outputs = self.calls[-1], self.torch.score_pairs(inputs)
        call.pairs, call.outputs = inputs, dict(zip(PAIR_OUTPUTS, outputs, strict=False))
        return outputs

    def run_track_head(self, inputs, *encoded):
        call, outputs = self.calls[-1], self.torch.run_track_head(inputs, *encoded)
        call.updated = inputs
        call.outputs.update(zip(TRACK_OUTPUTS, outputs, strict=True))
        return outputs


def recorded(weights, frames=4):
    Tracker(recorder := Recorder(weights)).track_scene(scene_of(frames=frames))
    return recorder.calls
