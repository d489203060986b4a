"""A network as one standard ONNX graph."""

import io
import math
import warnings
from typing import Any

import torch
from torch.onnx.utils import register_custom_op_symbolic, unregister_custom_op_symbolic

from grae3dmot.core.errors import require
from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.families import exportable
from grae3dmot.models.onnx_graph import plain_graph

_OPSET = 18


def export(network: BaseNetwork) -> bytes:
    """The network must be on the CPU, with torch's own segment operations."""
    require("train", "onnx")
    from grae3dmot.models.folding import folded

    whole, file = exportable(network).eval(), io.BytesIO()
    inputs, outputs = whole.inputs(), whole.outputs()
    axes = {name: {0: rows} for name, rows in outputs.items()}
    examples, sizes = [], dict[str, int]()
    for name, shape in inputs.items():
        axes[name] = {place: axis for place, axis in enumerate(shape) if isinstance(axis, str)}
        size = [_example_size(axis, sizes) for axis in shape]
        examples.append(torch.ones(size, dtype=torch.int64 if name in whole.indices else None))
    # torch's own translations add steps for tensors whose shapes don't match, which ours do.
    own: dict[str, Any] = {
        "aten::scatter_reduce": _segment_maximum,
        "aten::scatter_add": _segment_sum,
    }
    own["aten::view"] = _view
    for name, translation in own.items():
        register_custom_op_symbolic(name, translation, _OPSET)
    try:
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a second where the newer one takes minutes for `paper`.
            torch.onnx.export(
                whole,
                tuple(examples),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=axes,
                opset_version=_OPSET,
                dynamo=False,
                do_constant_folding=False,  # so that a weights file holds each tensor once
            )
    finally:
        for name in own:
            unregister_custom_op_symbolic(name, _OPSET)
    return plain_graph(folded(file.getvalue()), "the export").SerializeToString()


def _example_size(axis: str | int, sizes: dict[str, int]) -> int:
    """Each name gets a size of its own, so that the trace cannot mistake one axis for another."""
    if isinstance(axis, int):
        return axis
    return math.prod(sizes.setdefault(name, 17 + len(sizes)) for name in axis.split("*"))


def _view(graph: Any, tensor: Any, shape: Any) -> Any:
    """An empty frame has sizes of zero, which ONNX would otherwise take from the input."""
    return graph.op("Reshape", tensor, shape, allowzero_i=1)


def _segment_sum(graph: Any, start: Any, axis: Any, index: Any, values: Any) -> Any:
    return graph.op("ScatterElements", start, index, values, axis_i=0, reduction_s="add")


def _segment_maximum(graph: Any, start: Any, axis: Any, index: Any, values: Any, *_: Any) -> Any:
    return graph.op("ScatterElements", start, index, values, axis_i=0, reduction_s="max")
