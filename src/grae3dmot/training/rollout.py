"""Tracking several clips side by side, through the tracker's own engine, with gradients."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.grae.association import Associated
from grae3dmot.models.grae.layers import joined
from grae3dmot.models.grae.network import Network
from grae3dmot.models.grae.track_head import Judged
from grae3dmot.models.stages import PairInputs
from grae3dmot.models.torch_runtime import as_arrays, as_tensors
from grae3dmot.tracking.associators.grae.associator import GraeStream, apply_judgement
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.clips import Moment
from grae3dmot.training.targets import pair_targets, track_targets


@dataclass
class Step:
    """The network's outputs for one frame of each clip, with what the labels want of them."""

    associated: Associated
    pair_targets: Tensor
    judged: Judged | None = None
    records: Tensor | None = None  # what the confidence read
    track_targets: Tensor | None = None


class Rollout:
    """Each clip has an engine. Their graphs go through the network as one, and the tracks keep
    copies of its outputs, so no gradient crosses frames."""

    def __init__(
        self, network: Network, card: Card, class_weights: np.ndarray, by_object: bool
    ) -> None:
        self.network, self.card = network, card
        self.class_weights, self.by_object = class_weights, by_object
        self.engines: dict[int, Engine] = {}
        self.streams: dict[int, GraeStream] = {}

    def advance(self, moments: list[Moment]) -> Step:
        for index, moment in enumerate(moments):
            if moment.new_rules is not None:
                method = self.card.tracker.model_copy(update=moment.new_rules)
                self.engines[index] = Engine(method, self.card.model.track_head)
                self.streams[index] = GraeStream(self.card)
        engines, streams = list(self.engines.values()), list(self.streams.values())
        frames = [e.begin(m.boxes, m.step_s, m.ego) for e, m in zip(engines, moments, strict=True)]
        clips = list(zip(engines, streams, frames, strict=True))
        device = self.network.device

        parts = [stream.pair_inputs(frame, engine.tracks) for engine, stream, frame in clips]
        boxes, pairs = _bounds([p.nodes for p in parts]), _bounds([p.pairs for p in parts])
        associated = self.network(*as_tensors(_collated(parts, boxes), device))
        logits, m = as_arrays([associated.logits[-1], associated.detection_features])
        wanted = []
        for (engine, stream, frame), own_boxes, own_pairs in zip(clips, boxes, pairs, strict=True):
            scored = stream.pairs(frame, engine.tracks, logits[own_pairs])
            about = self._weights(engine), self.by_object
            wanted.append(pair_targets(frame.detections, engine.tracks, *scored[:2], *about))
            engine.take(scored)
            stream.remember(frame, engine.tracks, m[own_boxes])
        step = Step(associated, torch.from_numpy(np.concatenate(wanted)).to(device))
        if self.network.track_head is None:
            return step

        heads = [stream.track_inputs(frame, engine.tracks) for engine, stream, frame in clips]
        tracks = _bounds([head.tracks for head in heads])
        for head, own_boxes in zip(heads, boxes, strict=True):
            head.taken[head.taken > 0] += own_boxes.start
        pair_tracks = [p.pair_tracks + own.start for p, own in zip(parts, tracks, strict=True)]
        columns = [*zip(*heads, strict=True), pair_tracks]
        *inputs, rows = as_tensors(map(np.concatenate, columns), device)
        encoded = associated.detection_features, joined(associated.pair_features)
        step.judged, step.records = self.network.track_head(*inputs, *encoded, rows), inputs[1]
        outputs, wanted = as_arrays(step.judged), []
        for (engine, _, frame), moment, own in zip(clips, moments, tracks, strict=True):
            judged = (output[own] for output in outputs)
            apply_judgement(engine.tracks, frame.stream, frame.rules, *judged)
            weights = self._weights(engine)
            wanted.append(track_targets(engine.tracks, moment.labels, moment.view, weights))
        step.track_targets = torch.from_numpy(np.concatenate(wanted)).to(device)
        return step

    def _weights(self, engine: Engine) -> np.ndarray:
        """By class. A crowded clip must not drown out a quiet one."""
        crowding = 1 + len(engine.tracks) / 10 if self.network.track_head else 1
        return self.class_weights / crowding**0.5


def _bounds(arrays: list[np.ndarray]) -> list[slice]:
    """Where each array lies when all are joined."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, arrays)]).tolist())]


def _collated(parts: list[PairInputs], boxes: list[slice]) -> list[np.ndarray]:
    """One graph from several. Complete graphs differ in width, and are padded with masked edges."""
    width, moved = max(part.neighbours.shape[1] for part in parts), []
    tracks = _bounds([part.track_features for part in parts])
    for part, own_boxes, own_tracks in zip(parts, boxes, tracks, strict=True):
        if lacking := width - part.neighbours.shape[1]:
            padded = (np.pad(a, [(0, 0), (0, lacking), (0, 0)][: a.ndim]) for a in part[1:5])
            part = PairInputs._make((part.nodes, *padded, *part[5:]))
        moved.append(
            part._replace(
                neighbours=part.neighbours + own_boxes.start,
                pair_tracks=part.pair_tracks + own_tracks.start,
                pair_detections=part.pair_detections + own_boxes.start,
            )
        )
    return [np.concatenate(column) for column in zip(*moved, strict=True)]
