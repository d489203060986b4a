"""Finding weights by name, and a model's class by a user's name for it."""

from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.presets import BASELINES
from grae3dmot.core.settings import fold

_FOLDER = Path(__file__).parent.parent / "weights"
SHIPPED = {"default": _FOLDER / "nuscenes.safetensors", "kitti": _FOLDER / "kitti.safetensors"}

_SYNONYMS = (
    ("car", "vehicle", "van"),
    ("pedestrian", "person"),
    ("bicycle", "cyclist", "bike"),
    ("motorcycle", "motorbike", "motorcyclist"),
)


def find_weights(model: str | Path) -> Path:
    if isinstance(model, str) and model in SHIPPED:
        return SHIPPED[model]
    if not Path(model).is_file():
        names = listing([*SHIPPED, *BASELINES])
        raise GraeError(f"model '{model}' is neither a weights file nor one of {names}")
    return Path(model)


def class_kind(name: object, model_classes: list[str]) -> int:
    """The index of the model's class with this name or a synonym of it; -1 if there is none."""
    folded = fold(str(name))
    synonyms = next((group for group in _SYNONYMS if folded in group), ())
    return next((model_classes.index(n) for n in (folded, *synonyms) if n in model_classes), -1)
