"""`grae export` and `grae convert`."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from recording import recorded
from support import REPOSITORY, CommandFailed, released_weights

from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.storage.weights import Weights


@pytest.fixture
def exported(grae, tmp_path):
    grae("export", "-o", tmp_path / "default.onnx")
    return onnx.load(tmp_path / "default.onnx")


def test_the_export_is_standard_onnx_and_equals_the_module(exported):
    onnx.checker.check_model(exported, full_check=True)
    call = recorded(Weights.load(SHIPPED["default"]), 2)[-1]
    with np.errstate(divide="ignore"):  # the logarithm of the mask
        found = ReferenceEvaluator(exported).run(
            list(call.outputs), call.pairs._asdict() | call.updated._asdict()
        )
    for array, (name, wanted) in zip(found, call.outputs.items(), strict=True):
        np.testing.assert_allclose(array, wanted, atol=1e-4, err_msg=name)


def test_the_export_names_its_columns_and_the_manual_its_inputs_and_outputs(exported):
    card = json.loads({entry.key: entry.value for entry in exported.metadata_props}["card"])
    widths = {v.name: v.type.tensor_type.shape.dim[-1].dim_value for v in exported.graph.input}
    assert widths["nodes"] == len(card["features"]["node"]) + len(card["classes"])
    assert widths["pairs"] == len(card["features"]["pair"])
    manual = (
        (REPOSITORY / "docs/reference/stored-files.md").read_text().partition("## Exporting")[2]
    )
    documented = set(re.findall(r"^\| `(\w+)` \|", manual, re.M))
    assert documented == {value.name for value in (*exported.graph.input, *exported.graph.output)}


def test_export_replaces_its_own_file_and_no_other(grae, tmp_path):
    path = tmp_path / "network.onnx"
    grae("export", "-o", path)
    default = path.read_bytes()
    grae("export", "-o", path, "--model", released_weights(2))
    assert path.read_bytes() != default
    path.write_text("someone else's")
    with pytest.raises(CommandFailed, match="--force"):
        grae("export", "-o", path)
    assert path.read_text() == "someone else's"


@pytest.mark.parametrize("model", ["kalman", "grae3dmot:Associator"])
def test_a_model_without_a_network_cannot_be_exported(grae, tmp_path, model):
    with pytest.raises(CommandFailed, match=f"'{model}' has no network"):
        grae("export", "-o", tmp_path / "network.onnx", "--model", model)
    assert not list(tmp_path.iterdir())


def test_convert_replaces_weights_only_by_force_and_never_its_input(grae, tmp_path):
    path = tmp_path / "new.safetensors"
    grae("convert", released_weights(1), "-o", path)
    with pytest.raises(CommandFailed, match="--force"):
        grae("convert", released_weights(2), "-o", path)
    assert Weights.load(path).card == Weights.load(released_weights(1)).card
    grae("convert", released_weights(2), "-o", path, "--force")
    assert Weights.load(path).card == Weights.load(released_weights(2)).card
    with pytest.raises(CommandFailed, match="input"):
        grae("convert", path, "-o", path, "--force")
