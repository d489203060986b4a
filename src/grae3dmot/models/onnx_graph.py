"""An exported graph's bytes: what of them is read, and what a weights file stores."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.protobuf import message_classes

_OWN = "network."  # starts the name of each constant that is one of the network's tensors

# The part of ONNX that arithmetic needs. Everything else is discarded, so a graph cannot name
# another file, hold a loop or a function, or use an operator from outside the standard.
MESSAGES = message_classes(
    {
        "Model": "1 int64 ir_version, 2 string producer_name, 7 Graph graph, "
        "8 Opset* opset_import, 14 Entry* metadata_props",
        "Entry": "1 string key, 2 string value",
        "Opset": "2 int64 version",
        "Graph": "1 Node* node, 2 string name, 5 Tensor* initializer, 11 Value* input, "
        "12 Value* output",
        "Value": "1 string name, 2 bytes type",
        "Node": "1 string* input, 2 string* output, 4 string op_type, 5 Attribute* attribute",
        "Attribute": "1 string name, 2 float f, 3 int64 i, 4 bytes s, 5 Tensor t, 8 int64* ints, "
        "20 int32 type",
        "Tensor": "1 int64* dims, 2 int32 data_type, 8 string name, 9 bytes raw_data",
    }
)


def plain_graph(data: bytes, place: str) -> Any:
    """Parse an export into a model that holds nothing but arithmetic."""
    try:
        model = MESSAGES["Model"].FromString(data)
    except DecodeError:
        raise GraeError(f"{place}: corrupt: its graph is not ONNX") from None
    model.DiscardUnknownFields()
    return model


def described(graph: bytes, place: str, card: str) -> bytes:
    """The graph as a file to hand on, with the card in its metadata."""
    model = plain_graph(graph, place)
    model.producer_name = "grae3dmot"
    model.metadata_props.add(key="card", value=card)
    return model.SerializeToString()


def without_tensors(graph: bytes, tensors: dict[str, np.ndarray]) -> bytes:
    """Leave out the values of the constants that equal the network's tensors of their names."""
    model = MESSAGES["Model"].FromString(graph)
    for constant in model.graph.initializer:
        own = tensors.get(constant.name.removeprefix(_OWN))
        if own is not None and own.tobytes() == constant.raw_data:
            constant.ClearField("raw_data")
    return model.SerializeToString()


def with_tensors(graph: bytes, tensors: dict[str, np.ndarray], place: str) -> bytes:
    """Put back what `without_tensors` left out."""
    model = plain_graph(graph, place)
    for constant in model.graph.initializer:
        own = tensors.get(constant.name.removeprefix(_OWN))
        if own is not None and not constant.raw_data:
            constant.raw_data = own.tobytes()
    return model.SerializeToString()
