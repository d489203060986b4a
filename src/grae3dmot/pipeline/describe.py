"""The facts about a preset, a baseline or trained weights."""

from typing import Any

from grae3dmot.core import presets
from grae3dmot.core.files import load_header
from grae3dmot.model.network import Network
from grae3dmot.model.weights import FORMAT_VERSION, Weights
from grae3dmot.pipeline.model_source import model_source
from grae3dmot.tracking.models import find_weights


def describe_model(model: str) -> dict[str, Any]:
    if model in presets.BASELINES:
        return {"parameters": 0, "tracker": presets.BASELINES[model].model_dump()}
    with model_source(model) as found:
        weights = Weights.load(path := find_weights(found))
        version = load_header(path, "weights", FORMAT_VERSION)["format_version"]
    about = {"parameters": weights.network.parameter_count, "format_version": version}
    return about | weights.card.model_dump()


def describe_preset(name: str, width: int | None, class_count: int) -> dict[str, Any]:
    preset = presets.preset(name)
    settings = preset.model.changed({"width": width}, "options")
    return {
        "parameters": Network(settings, class_count).parameter_count,
        "model": settings.model_dump(),
        "tracker": preset.train.rollout.model_dump(),
    }
