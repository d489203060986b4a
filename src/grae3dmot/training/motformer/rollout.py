"""Tracking several clips side by side, through the tracker's own engine, with gradients."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.motformer.inputs import Inputs
from grae3dmot.models.motformer.network import Outputs
from grae3dmot.models.torch_runtime import as_arrays, as_tensors
from grae3dmot.tracking.associators.motformer.associator import MotformerStream, is_first
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.clips import Moment
from grae3dmot.training.motformer.losses import velocity_targets
from grae3dmot.training.targets import pair_targets


@dataclass
class Step:
    """The network's outputs for one frame of each clip, with what the labels want of them."""

    logits: Tensor  # (E,)
    positive: Tensor  # (E,)
    velocities: Tensor  # (N, 2), without the detections of first frames
    wanted_velocities: Tensor  # NaN where there is none


@dataclass
class _Clip:
    engine: Engine
    stream: MotformerStream
    features: Tensor  # a row for each of the engine's tracks


class Rollout:
    """Each clip has an engine. Their graphs go through the network as one, and the tracks keep its
    outputs, so gradients cross frames until `detach`."""

    def __init__(self, network: BaseNetwork, card: Card) -> None:
        self.network, self.card = network, card
        self.clips: dict[int, _Clip] = {}

    def detach(self) -> None:
        for clip in self.clips.values():
            clip.features = clip.features.detach()

    def advance(self, moments: list[Moment]) -> Step:
        card, device = self.card, self.network.device
        frames, parts, features = [], [], []
        for index, moment in enumerate(moments):
            if moment.new_rules is not None:
                engine = Engine(card.tracker.model_copy(update=moment.new_rules), False)
                none = torch.zeros(0, card.model.width, device=device)
                self.clips[index] = _Clip(engine, MotformerStream(card), none)
            clip = self.clips[index]
            frames.append(clip.engine.begin(moment.boxes, moment.step_s, moment.ego))
            parts.append(clip.stream.inputs(frames[-1], clip.engine.tracks))
            features.append(clip.features[parts[-1].track_features])
        tensors = dict(zip(Inputs._fields, as_tensors(_collated(parts), device), strict=True))
        outputs = self.network(**tensors | {"track_features": torch.cat(features)})

        positive, velocities, wanted = [], [], []
        each = zip(self.clips.values(), moments, frames, parts, _split(outputs, parts), strict=True)
        for clip, moment, frame, part, own in each:
            box_rows, track_rows = part.pair_links.T.copy()
            ends = frame.detections, clip.engine.tracks, track_rows, box_rows
            positive.append(pair_targets(*ends, np.ones(len(card.classes)), False)[:, 0])
            logits, regressed = as_arrays([own.logits, own.velocities])
            clip.engine.take(clip.stream.matches(frame, logits))
            rows = clip.stream.remember(frame, clip.engine.tracks, regressed)
            fresh = own.embeddings if is_first(frame) else own.detection_features
            clip.features = torch.cat([fresh, own.encoded_tracks])[rows]
            counted = slice(0 if is_first(frame) else None)
            velocities.append(own.velocities[counted])
            wanted.append(velocity_targets(frame.detections[counted], moment.labels))
        same, targets = as_tensors(map(np.concatenate, (positive, wanted)), device)
        return Step(outputs.logits[:, 0], same, torch.cat(velocities), targets)


def _collated(parts: list[Inputs]) -> list[np.ndarray]:
    """One graph from several."""
    moved, boxes, tracks = [], 0, 0
    for part in parts:
        moved.append(
            part._replace(
                detection_links=part.detection_links + boxes,
                track_links=part.track_links + tracks,
                pair_links=part.pair_links + np.array([boxes, tracks]),
            )
        )
        boxes, tracks = boxes + len(part.detections), tracks + len(part.track_features)
    return [np.concatenate(column) for column in zip(*moved, strict=True)]


def _split(outputs: Outputs, parts: list[Inputs]) -> list[Outputs]:
    """Each graph's share."""
    sizes = [(len(p.pairs), *[len(p.detections)] * 3, len(p.track_features)) for p in parts]
    shares = (t.split(rows) for t, rows in zip(outputs, zip(*sizes, strict=True), strict=True))
    return [Outputs._make(own) for own in zip(*shares, strict=True)]
