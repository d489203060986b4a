"""Fewer operations in an exported graph, since on a small frame each costs about the same."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_WIDEST = 64  # outputs of a layer whose further products cost less than an operation does


def folded(data: bytes) -> bytes:
    """Give an ONNX model that computes the same, to rounding, with neighbouring steps joined."""
    model = onnx.load_from_string(data)
    graph = _Graph(model.graph)
    for node in model.graph.node:
        if node.op_type in _RULES:
            _RULES[node.op_type](graph, node)
    graph.prune()
    return model.SerializeToString()


class _Graph:
    """A graph, with what makes each value. Rules rewrite its nodes in place."""

    def __init__(self, graph: Any) -> None:
        self.graph, self.makers = graph, {name: n for n in graph.node for name in n.output}
        self.uses = Counter(name for node in graph.node for name in node.input)
        self.uses.update(output.name for output in graph.output)
        self.constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant":
                self.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]

    def maker(self, name: str, op_type: str) -> Any:
        """The node that makes a value, if it is of this type."""
        node = self.makers.get(name)
        return node if node is not None and node.op_type == op_type else None

    def linear(self, node: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """The W and b of a node that computes x W + b."""
        if node is None or not all(name in self.constants for name in node.input[1:]):
            return None
        weight, *bias = (self.constants[name].astype(float) for name in node.input[1:])
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        weight = weight.T if settings.pop("transB", 0) else weight
        if weight.ndim != 2 or settings.items() - {("alpha", 1), ("beta", 1), ("transA", 0)}:
            return None
        return weight, sum(bias, np.zeros(weight.shape[1]))

    def constant(self, name: str, values: np.ndarray) -> str:
        """Add a constant under a new name, and give that."""
        self.constants[name] = values
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def prune(self) -> None:
        """Delete the nodes and constants that no output needs any longer."""
        needed = {output.name for output in self.graph.output}
        for index, node in reversed(list(enumerate(self.graph.node))):
            if needed.isdisjoint(node.output):
                del self.graph.node[index]
            else:
                needed.update(node.input)
        for index, tensor in reversed(list(enumerate(self.graph.initializer))):
            if tensor.name not in needed:
                del self.graph.initializer[index]


def _rewrite(node: Any, op_type: str, *inputs: str, **attributes: Any) -> None:
    node.CopyFrom(helper.make_node(op_type, inputs, node.output, **attributes))


def _join_linear_layers(graph: _Graph, node: Any) -> None:
    """(x A + a) B + b is x (A B) + (a B + b). It pays if nothing else reads the inner layer."""
    before = graph.maker(node.input[0], "Gemm")
    inner, outer = graph.linear(before), graph.linear(node)
    if inner and outer and graph.uses[node.input[0]] == 1:
        parts = {"weight": inner[0] @ outer[0], "bias": inner[1] @ outer[0] + outer[1]}
        names = (graph.constant(f"{node.output[0]}.{k}", v.astype("f")) for k, v in parts.items())
        _rewrite(node, "Gemm", before.input[0], *names)


def _join_copies(graph: _Graph, node: Any) -> None:
    """A layer whose output is multiplied by each row of (H, C) constants is a wider layer."""
    copy, factors = graph.maker(node.input[0], "Unsqueeze"), graph.constants.get(node.input[1])
    if not copy or factors is None or factors.ndim != 2 or factors.size > _WIDEST:
        return
    layer, axes = graph.maker(copy.input[0], "Gemm"), graph.constants.get(copy.input[1], 0)
    if layer and np.array_equal(axes, [1]) and graph.uses[copy.output[0]] == 1:
        spread = graph.constant(f"{node.output[0]}.spread", np.hstack(list(map(np.diag, factors))))
        _rewrite(copy, "MatMul", copy.input[0], spread)
        _join_linear_layers(graph, copy)
        shape = graph.constant(f"{node.output[0]}.shape", np.array([-1, *factors.shape], np.int64))
        _rewrite(node, "Reshape", node.input[0], shape)


def _reshape_once(graph: _Graph, node: Any) -> None:
    """Only the last of two reshapes matters, unless a zero in its shape refers to the first's."""
    before, shape = graph.maker(node.input[0], "Reshape"), graph.constants.get(node.input[1])
    if before and shape is not None and shape.all():
        node.input[0] = before.input[0]


def _count_rows_at_once(graph: _Graph, node: Any) -> None:
    """torch takes a whole shape, then one size of it, and makes that a list again."""
    size = graph.maker(node.input[0], "Gather")
    shape = size and graph.maker(size.input[0], "Shape")
    if shape and not shape.attribute and np.array_equal(graph.constants.get(size.input[1], 1), 0):
        _rewrite(node, "Shape", shape.input[0], end=1)


_RULES: dict[str, Callable[[_Graph, Any], None]] = {
    "Gemm": _join_linear_layers,
    "MatMul": _join_linear_layers,
    "Mul": _join_copies,
    "Reshape": _reshape_once,
    "Unsqueeze": _count_rows_at_once,
}
