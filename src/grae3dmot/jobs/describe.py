"""The facts about a preset, a baseline or trained weights."""

from typing import Any

from grae3dmot.core.errors import require
from grae3dmot.core.io.files import load_header
from grae3dmot.core.terms import LICENCES, Terms
from grae3dmot.jobs.model_source import model_source
from grae3dmot.tracking.associators.baselines import BASELINES
from grae3dmot.tracking.models import find_weights, load_model
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import FORMAT_VERSION, Weights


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
