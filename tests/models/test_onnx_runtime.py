"""The runtime sends nothing, and a graph in a weights file can do nothing but arithmetic."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import car, run_python

from grae3dmot import GraeError, Tracker
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.io.fingerprints import sha256
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.storage.weights import FORMAT_VERSION, Weights

# Stops before the import if it would turn telemetry on, so that a failure sends nothing either.
WATCHED = """
import os, sys

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            sys.exit("onnxruntime would start with its telemetry on")

if not os.environ["ORT_DISABLE_TELEMETRY"]:
    del os.environ["ORT_DISABLE_TELEMETRY"]
sys.addaudithook(watch)
import grae3dmot
grae3dmot.Tracker()
print("onnxruntime" in sys.modules)
"""


@pytest.mark.parametrize("setting", ["", "0"], ids=["unset", "on"])
def test_telemetry_is_off_whatever_the_environment(tmp_path, setting):
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path))
    assert run_python(WATCHED, ORT_DISABLE_TELEMETRY=setting, **home) == "True\n"
    assert not list(tmp_path.rglob("Microsoft"))  # where it would keep a device id


def in_another_file(model, folder):
    tensor = next(t for t in model.graph.initializer if t.name.endswith("_output_0.weight"))
    (folder / "other.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "other.bin")
    tensor.ClearField("raw_data")


def relu_of(model):
    return next(node for node in model.graph.node if node.op_type == "Relu")


def with_a_branch(model, folder):
    node, kind = relu_of(model), onnx.TensorProto.FLOAT
    inner = helper.make_node("Relu", node.input, ["inner"])
    body = helper.make_graph([inner], "b", [], [helper.make_tensor_value_info("inner", kind, None)])
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "yes"))
    node.CopyFrom(helper.make_node("If", ["yes"], node.output, then_branch=body, else_branch=body))


def with_a_function(model, folder):
    node, inner = relu_of(model), helper.make_node("Relu", ["x"], ["y"])
    node.domain, node.op_type = "own", "Own"
    model.functions.append(
        helper.make_function("own", "Own", ["x"], ["y"], [inner], model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))


def outside_the_standard(model, folder):
    node = relu_of(model)
    node.domain, node.op_type = "com.microsoft", "QuickGelu"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def save_with(graph, path):
    """A file that someone else wrote, whose checksum is right."""
    arrays, header = load_arrays(SHIPPED["default"], "weights", FORMAT_VERSION)
    arrays["onnx"] = np.frombuffer(graph, np.uint8)
    header["checksum"] = sha256(arrays[name].tobytes() for name in sorted(arrays))
    save_arrays(path, "weights", FORMAT_VERSION, arrays, header)


@pytest.mark.parametrize(
    "change", [in_another_file, with_a_branch, with_a_function, outside_the_standard]
)
def test_a_graph_that_is_more_than_arithmetic_is_refused(tmp_path, monkeypatch, change):
    import onnxruntime

    monkeypatch.chdir(tmp_path)
    weights = Weights.load(SHIPPED["default"])
    change(model := onnx.load_from_string(weights.graph), tmp_path)
    onnx.save(model, "changed.onnx")
    onnxruntime.InferenceSession("changed.onnx")  # onnxruntime alone would run it
    save_with(model.SerializeToString(), tmp_path / "w.safetensors")
    with pytest.raises(GraeError, match=r"w\.safetensors: corrupt: its graph cannot be run"):
        Tracker(tmp_path / "w.safetensors")


@pytest.mark.parametrize("graph", [b"\xff" * 40, b""], ids=["noise", "empty"])
def test_a_graph_that_is_not_onnx_is_named(tmp_path, graph):
    save_with(graph, tmp_path / "w.safetensors")
    with pytest.raises(GraeError, match=r"w\.safetensors: corrupt: its graph"):
        Tracker(tmp_path / "w.safetensors").update([car(0)], [0.9], ["car"], 0)
