"""The models that `--model` names: finding, describing, converting and exporting them."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.io.files import load_header, write_bytes
from grae3dmot.core.io.outputs import FileKind, claim, head
from grae3dmot.core.terms import LICENCES, Terms
from grae3dmot.experiments.folders import WEIGHTS_FILE
from grae3dmot.tracking.associators.baselines import BASELINES
from grae3dmot.tracking.models import find_weights, load_model, require_torch_for
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import FORMAT_VERSION, Weights

# A trained file cannot be made again in a moment, so only `--force` replaces one.
_WEIGHTS = FileKind("a converted weights file", (".safetensors",), lambda _: False)
_ONNX = FileKind(
    "an exported network", (".onnx",), lambda path: b"\x12\x09grae3dmot" in head(path, 32)
)


@contextmanager
def model_source(name: str) -> Iterator[str | Path]:
    """Yield a name or path for `Tracker`. An MLflow run's weights last as long as the block."""
    is_run = name.startswith("runs:/") or (
        re.fullmatch("[0-9a-f]{32}", name) and not Path(name).exists()
    )
    if not is_run:
        yield name
        return
    from grae3dmot.experiments.runs import RunStore

    with tempfile.TemporaryDirectory() as scratch:
        run = name.removeprefix("runs:/").removesuffix(f"/{WEIGHTS_FILE}")
        yield RunStore().weights_of(run, Path(scratch))


def describe_model(model: str) -> dict[str, Any]:
    """Return a tracker's licence, its number of parameters and its weights' card or its rules."""
    with model_source(model) as found:
        if not isinstance(loaded := load_model(found), Weights):
            about = _terms("free") if found in BASELINES else {}
            return about | {"parameters": 0, "tracker": Method().changed(loaded.rules).model_dump()}
        version = load_header(find_weights(found), "weights", FORMAT_VERSION)["format_version"]
    about = {"parameters": loaded.parameter_count, "format_version": version}
    return _terms(loaded.card.terms) | about | loaded.card.model_dump()


def _terms(terms: Terms) -> dict[str, Any]:
    return {"terms": terms, "licence": LICENCES[terms]}


def describe_preset(name: str, width: int | None, class_count: int) -> dict[str, Any]:
    """Return the size, settings and rules of an untrained network for so many classes."""
    require("train", "torch")
    from grae3dmot.models.families import new_features, new_network
    from grae3dmot.training.presets import preset

    chosen = preset(name)
    settings = chosen.model.changed({"width": width}, "options")
    network = new_network(settings, new_features(settings, velocities=True), class_count)
    return {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "model": settings.model_dump(),
        "tracker": chosen.train.rollout.model_dump(),
    }


def convert(model: str, path: Path, force: bool) -> None:
    """Write the model's weights to `path` in today's format."""
    with _loaded(model) as weights:
        output = claim(path, _WEIGHTS, reads=[Path(weights.place)], force=force)
        with output.writing() as place:
            weights.save(place)


def export(model: str, path: Path, force: bool) -> None:
    """Write the network as ONNX. Its metadata holds the card, which names each input's columns."""
    from grae3dmot.models.onnx_graph import described

    with _loaded(model) as weights:
        output = claim(path, _ONNX, reads=[Path(weights.place)], force=force)
        card = weights.card.model_dump_json(exclude={"trained_on"})
        with output.writing() as place:
            write_bytes(place, described(weights.exported(), weights.place, card))


@contextmanager
def _loaded(model: str) -> Iterator[Weights]:
    with model_source(model) as found:
        if not isinstance(weights := load_model(found), Weights):
            raise GraeError(f"model '{model}' has no network; give a weights file")
        if weights.graph is None:
            require_torch_for(weights)
        yield weights
