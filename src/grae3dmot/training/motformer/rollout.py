"""3DMOTFormer's rollout. Tracks keep the network's outputs, so gradients cross frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.batches import collated, spans
from grae3dmot.models.motformer.exportable import ExportableMotformer
from grae3dmot.models.motformer.inputs import Inputs
from grae3dmot.models.motformer.network import Outputs
from grae3dmot.models.torch_runtime import as_arrays, as_tensors
from grae3dmot.tracking.associators.motformer.associator import MotformerStream, is_first
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.settings import Method
from grae3dmot.training.motformer.losses import velocity_targets
from grae3dmot.training.rollout import Rollout, RunningClip
from grae3dmot.training.targets import pair_targets


@dataclass
class MotformerStep:
    """The network's outputs for one frame of each clip, with what the labels want of them."""

    logits: Tensor  # (E,)
    positive: Tensor  # (E,)
    velocities: Tensor  # (N, 2), without the detections of first frames
    wanted_velocities: Tensor  # NaN where there is none


@dataclass
class _MotformerClip(RunningClip):
    stream: MotformerStream
    features: Tensor  # a row for each of the engine's tracks


class MotformerRollout(Rollout[_MotformerClip, MotformerStep]):
    """Keeps each track's features as a tensor, with its history until `detach`."""

    def detach(self) -> None:
        """Stop later gradients from reaching the frames so far."""
        for clip in self.clips.values():
            clip.features = clip.features.detach()

    def start(self, rules: Method) -> _MotformerClip:
        """Make an engine that takes its confidence from the detector's scores."""
        none = torch.zeros(0, self.card.model.width, device=self.network.device)
        return _MotformerClip(Engine(rules, False), MotformerStream(self.card), none)

    def update(self, clips: list[_MotformerClip]) -> MotformerStep:
        """Match greedily. A pair's target is taken before the matching."""
        graphs = [clip.stream.inputs(clip.engine.frame, clip.engine.tracks) for clip in clips]
        outputs = self._run(clips, graphs)
        logits, regressed = as_arrays([outputs.logits, outputs.velocities])
        positive, velocities, wanted = [], [], []
        rows_of = zip(*((g.detections, g.track_features, g.pairs) for g in graphs), strict=True)
        for clip, graph, boxes, tracks, pairs in zip(
            clips, graphs, *map(spans, rows_of), strict=True
        ):
            engine, frame = clip.engine, clip.engine.frame
            box_rows, track_rows = graph.pair_links.T.copy()
            ends = frame.detections, engine.tracks, track_rows, box_rows
            positive.append(pair_targets(*ends, np.ones(len(self.card.classes)), False)[:, 0])
            engine.update(clip.stream.matches(frame, logits[pairs]))
            rows = clip.stream.remember(frame, engine.tracks, regressed[boxes])
            fresh = outputs.embeddings if is_first(frame) else outputs.detection_features
            clip.features = torch.cat([fresh[boxes], outputs.encoded_tracks[tracks]])[rows]
            counted = slice(0 if is_first(frame) else None)
            velocities.append(outputs.velocities[boxes][counted])
            wanted.append(velocity_targets(frame.detections[counted], clip.labelled.labels))
        same, targets = as_tensors(map(np.concatenate, (positive, wanted)), self.network.device)
        return MotformerStep(outputs.logits[:, 0], same, torch.cat(velocities), targets)

    def _run(self, clips: list[_MotformerClip], graphs: list[Inputs]) -> Outputs:
        """Run the network on the joined graphs, with track features that carry gradients."""
        tensors = as_tensors(collated(graphs, ExportableMotformer.indices), self.network.device)
        features = [c.features[g.track_features] for c, g in zip(clips, graphs, strict=True)]
        inputs = dict(zip(Inputs._fields, tensors, strict=True))
        return self.network(**inputs | {"track_features": torch.cat(features)})
