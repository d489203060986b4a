"""From a model's name to its associator, and from a user's class to the model's."""

import importlib.util
import pkgutil
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, listing, require
from grae3dmot.core.names import canonical_class, plain_class, role_of
from grae3dmot.core.shipped import MODEL_NAMES
from grae3dmot.core.shipped import SHIPPED as SHIPPED
from grae3dmot.models.settings import SegmentOps
from grae3dmot.models.stages import Runtime
from grae3dmot.tracking.associators.baselines import BASELINES
from grae3dmot.tracking.associators.grae.associator import Grae
from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.associators.motformer.associator import Motformer
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Weights

_CLASS_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")

ASSOCIATORS = {"grae": Grae, "3dmotformer": Motformer}  # by family of network

Model = str | Path | Weights | Associator


def find_weights(model: str | Path) -> Path:
    """The file that a shipped model's name or a path stands for."""
    if isinstance(model, str) and model in SHIPPED:
        return SHIPPED[model]
    if model in MODEL_NAMES:
        raise GraeError(
            f"model '{model}' is for non-commercial use only, so this free build of grae3dmot "
            "lacks it; use 'open', or install the full package"
        )
    if not Path(model).is_file():
        names = listing([*SHIPPED, *BASELINES])
        raise GraeError(
            f"model '{model}' is not a weights file, a package.module:Class, or one of {names}"
        )
    return Path(model)


def load_model(model: Model) -> Weights | Associator:
    """Load the weights, or make the associator, that `Tracker`'s `model` names."""
    if isinstance(model, Weights | Associator):
        return model
    if isinstance(model, str) and model in BASELINES:
        return BASELINES[model]()
    if isinstance(model, str) and _CLASS_PATH.fullmatch(model) and not Path(model).exists():
        try:
            found = pkgutil.resolve_name(model)
        except (ImportError, AttributeError) as error:
            raise GraeError(f"model '{model}': {error}; is its folder on PYTHONPATH?") from None
        if not (isinstance(found, type) and issubclass(found, Associator)):
            raise GraeError(f"model '{model}' is not a subclass of grae3dmot.Associator")
        return found()
    return Weights.load(find_weights(model))


def is_restricted(model: Weights | Associator) -> bool:
    """Whether a loaded model is for non-commercial use only, so that its judges may be too."""
    return isinstance(model, Weights) and model.card.terms == "non-commercial"


def associator_of(weights: Weights, device: str, threads: int, ops: SegmentOps) -> Associator:
    """On a CPU the exported network runs, and torch is never imported."""
    model = weights.card.model
    if device == "auto":
        device = "cuda" if has_gpu() else "cpu"
    runtime: Runtime
    if weights.graph is not None and ops == "torch" and device == "cpu":
        from grae3dmot.models.onnx_runtime import OnnxRuntime

        runtime = OnnxRuntime(weights.graph, weights.place, threads, model.family)
    else:
        if weights.graph is None:
            require_torch_for(weights)
        require("train", "torch")
        from grae3dmot.models.torch_runtime import TorchRuntime

        runtime = TorchRuntime(weights.network(ops), device)
    return ASSOCIATORS[model.family](weights.card, runtime)


def has_gpu() -> bool:
    """Whether torch is installed and finds a CUDA device."""
    found = importlib.util.find_spec("torch") is not None
    return found and importlib.import_module("torch").cuda.is_available()


def require_torch_for(weights: Weights) -> None:
    """Say how to go on if weights without an export meet an install without torch."""
    if importlib.util.find_spec("torch") is None:
        raise GraeError(
            f"{weights.place}: weights from before release 0.4.0 need torch. In your clone of "
            'grae3dmot, run: pip install ".[train]". To use them without torch from then on, run: '
            f"grae convert {weights.place} -o converted.safetensors"
        )


def class_row(
    name: Any, class_map: Mapping[Any, str], model_classes: Sequence[str], method: Method
) -> tuple[int, int, float]:
    """A user's class as a row of CLASS."""
    mapped = class_map.get(name, name)
    role = role_of(name) or role_of(mapped)
    return class_kind(mapped, model_classes), role, method.output_threshold(name, mapped)


def class_kind(name: object, model_classes: Sequence[str]) -> int:
    """The index of the model's class with this name or else a synonym of it; -1 if none has."""
    for spell in (plain_class, canonical_class):
        if spell(name) in (known := [spell(other) for other in model_classes]):
            return known.index(spell(name))
    return -1
