"""The GRAE network. The paper's, the default and every ablation are settings of it."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from grae3dmot.core.settings import ModelSettings, SegmentOps
from grae3dmot.core.state import Frame, Pairs, Tracks, Update
from grae3dmot.model import map_geometry, object_geometry
from grae3dmot.model.association import Associated, Association
from grae3dmot.model.graphs import spatial_graph
from grae3dmot.model.layers import affine
from grae3dmot.model.segments import segment_ops
from grae3dmot.model.spatial import SpatialEncoder
from grae3dmot.model.track_head import Judged, TrackHead, correction_basis

_GEOMETRIES = {"map": map_geometry, "object": object_geometry}


class Network(nn.Module):
    def __init__(self, settings: ModelSettings, class_count: int) -> None:
        super().__init__()
        self.settings, self.class_count = settings, class_count
        geometry = _GEOMETRIES[settings.geometry]
        self.spatial = SpatialEncoder(
            settings, geometry.NODE_WIDTH + class_count, geometry.EDGE_WIDTH + class_count
        )
        self.association = Association(settings, geometry.PAIR_WIDTH)
        self.track_head = (
            TrackHead(settings.width, object_geometry.TRACK_WIDTH + class_count)
            if settings.track_head
            else None
        )

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def device(self) -> torch.device:
        return self.spatial.pooled.weight.device

    def adopt(self, other: "Network", kinds: list[int]) -> None:
        """Take the weights of a network for other classes; `kinds` gives its index of each of ours.

        A class that it lacks (-1) starts as it treats any class that it doesn't know.
        """
        state = other.state_dict()
        # Where each layer's one-hot columns end, counted from the right.
        class_inputs = {
            "spatial.node.first.weight": 0,
            "track_head.record.weight": 0,
            "track_head.confidence.0.weight": 0,
        }
        if self.settings.edge in ("g_i", "g_j-g_i"):
            class_inputs["spatial.edge.first.weight"] = 1
        for name in class_inputs.keys() & state.keys():
            sizes = other.class_count, class_inputs[name]
            before, classes, after = state[name].split(
                [state[name].shape[1] - sum(sizes), *sizes], 1
            )
            state[name] = torch.cat(
                [before, nn.functional.pad(classes, (0, 1))[:, kinds], after], 1
            )
        self.load_state_dict(state)


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """With real numbers in single precision."""
    array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
    return torch.from_numpy(array).to(device)


class Prepared:
    """A network's present weights, ready to run on frames."""

    def __init__(self, network: Network, ops: SegmentOps = "torch") -> None:
        self.settings, self.class_count = network.settings, network.class_count
        self._source = network, ops
        self._tensor = partial(to_tensor, device=network.device)
        self._segments, head = segment_ops(ops), network.track_head
        self._spatial = network.spatial.prepare()
        self._association = network.association.prepare(self._segments, head is not None)
        if head is not None:
            self._head = head.prepare()
            to_z = affine(network.association.merge.second)
            self._passed_over = to_z.then(affine(head.passed_over))

    def __reduce__(self) -> tuple[type["Prepared"], tuple[Network, SegmentOps]]:
        """Functions cannot be sent to another process, so a copy prepares its own."""
        return Prepared, self._source

    def associate(self, frame: Frame, tracks: Tracks, pairs: Pairs) -> Associated:
        geometry, tensor = _GEOMETRIES[self.settings.geometry], self._tensor
        table, distance, mask = spatial_graph(frame, self.settings)
        relations = self._spatial(
            tensor(geometry.nodes(frame, self.class_count)),
            tensor(geometry.edges(frame, table, self.class_count)),
            tensor(table),
            tensor(np.sqrt(distance)),
            None if mask.all() else tensor(mask),
        )
        out = self._association(
            relations,
            tensor(tracks.features),
            pairs,
            tensor(geometry.pairs(frame, tracks, pairs)),
            tensor(np.sqrt(abs(frame.centres[pairs.detections] - tracks.centres[pairs.tracks]))),
        )
        if not self.settings.candidates:
            # The paper's rule for a first frame. A gated graph needs none: there a detection
            # without candidates is an everyday case.
            alone = tensor(~np.isin(frame.detections.frames, tracks.streams))
            out.features = torch.where(alone[:, None], relations, out.features)
        return out

    def judge(
        self, frame: Frame, tracks: Tracks, update: Update, pairs: Pairs, associated: Associated
    ) -> Judged | None:
        """Run the track head on tracks that this frame has updated."""
        if associated.merged is None:
            return None
        tensor, features = self._tensor, associated.features
        record, surprise, aspect = object_geometry.tracks_after(
            frame, tracks, update, self.class_count
        )
        unmatched = np.flatnonzero(update.detections[pairs.tracks] != pairs.detections)
        passed_over = self._passed_over(associated.merged.index_select(0, tensor(unmatched)))
        padded = torch.constant_pad_nd(features, (0, 0, 1, 0))
        inputs = [
            tensor(record),
            tensor(tracks.features * np.float32(self.settings.track_feature)),
            padded.index_select(0, tensor(update.detections + 1)),
            self._segments.sum(passed_over.relu_(), tensor(pairs.tracks[unmatched]), len(tracks)),
        ]
        return self._head(inputs, tensor(correction_basis(frame, tracks, update, surprise, aspect)))
