"""A network as one standard ONNX graph."""

import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from grae3dmot.core.errors import require
from grae3dmot.models.grae.layers import joined
from grae3dmot.models.grae.network import Network
from grae3dmot.models.stages import PAIR_OUTPUTS, TRACK_OUTPUTS, PairInputs, TrackInputs

_OPSET = 18


class BothStages(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """From `PairInputs` and then `TrackInputs`, to `PAIR_OUTPUTS` and then `TRACK_OUTPUTS`."""
        first = dict(zip(PairInputs._fields, inputs, strict=False))
        logits, _, m, pieces = self.network(*first.values())
        if self.network.track_head is None:
            return logits[-1], m
        z = joined(pieces)
        judged = self.network.track_head(*inputs[len(first) :], m, z, first["pair_tracks"])
        return logits[-1], m, z, *judged


def example_inputs(network: Network) -> dict[str, tuple[Tensor, dict[int, str]]]:
    """A tensor for each input, with the names of its axes that vary."""
    settings, features, classes = network.settings, network.features, network.class_count
    degree = settings.neighbours or "neighbours"
    shapes: dict[str, tuple[str | int, ...]] = {
        "nodes": ("detections", len(features.node) + classes),
        "edges": ("detections", degree, len(features.edge) + classes),
        "neighbours": ("detections", degree),
        "edge_distances": ("detections", degree, 1),
        "edge_mask": ("detections", degree, 1),
        "track_features": ("live_tracks", settings.width),
        "pairs": ("pairs", len(features.pair)),
        "pair_distances": ("pairs", 1),
        "pair_tracks": ("pairs",),
        "pair_detections": ("pairs",),
        "tracks": ("tracks", len(features.track) + classes),
        "records": ("tracks", len(features.record) + classes),
        "position_terms": ("tracks", len(features.position_terms)),
        "velocity_terms": ("tracks", len(features.velocity_terms)),
        "surprises": ("tracks", 2),
        "jumps": ("tracks", 2),
        "updated_features": ("tracks", settings.width),
        "taken": ("tracks",),
        "passed": ("pairs", 1),
    }
    counts = {"detections": 17, "neighbours": 17, "live_tracks": 19, "tracks": 21, "pairs": 23}
    indices = ("neighbours", "pair_tracks", "pair_detections", "taken")
    examples = {}
    for name in PairInputs._fields + (TrackInputs._fields if settings.track_head else ()):
        shape = [counts[axis] if isinstance(axis, str) else axis for axis in shapes[name]]
        examples[name] = (
            torch.ones(shape, dtype=torch.int64 if name in indices else torch.float32),
            {place: axis for place, axis in enumerate(shapes[name]) if isinstance(axis, str)},
        )
    return examples


def export(network: Network) -> bytes:
    """The network must be on the CPU, with torch's own segment operations."""
    require("train", "onnx")
    examples, file = example_inputs(network), io.BytesIO()
    outputs = PAIR_OUTPUTS + TRACK_OUTPUTS if network.track_head else PAIR_OUTPUTS[:2]
    rows = dict(zip(PAIR_OUTPUTS, ("pairs", "detections", "pairs"), strict=True))
    axes = {name: varying for name, (_, varying) in examples.items()}
    # torch's own translation adds branches for tensors without axes.
    torch.onnx.register_custom_op_symbolic("aten::scatter_reduce", _segment_maximum, _OPSET)
    try:
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a second where the newer one takes minutes for `paper`.
            torch.onnx.export(
                BothStages(network).eval(),
                tuple(tensor for tensor, _ in examples.values()),
                file,  # type: ignore[arg-type]
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_axes=axes | {name: {0: rows.get(name, "tracks")} for name in outputs},
                opset_version=_OPSET,
                dynamo=False,
            )
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::scatter_reduce", _OPSET)
    return file.getvalue()


def _segment_maximum(graph: Any, start: Any, axis: Any, index: Any, values: Any, *_: Any) -> Any:
    return graph.op("ScatterElements", start, index, values, axis_i=0, reduction_s="max")
