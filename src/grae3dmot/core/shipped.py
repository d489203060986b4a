"""The weights in the package. Its free build has only those that are named `open`."""

from pathlib import Path

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"
MODEL_NAMES = ("default", "kitti", "open", "paper")


def _file(name: str) -> Path:
    return WEIGHTS_FOLDER / f"{name}.safetensors"


def or_open(name: str) -> str:
    """The model to use when none is asked for: `name`, or "open" in a build that lacks it."""
    return name if _file(name).exists() else "open"


def _judges(mode: str) -> tuple[Path, Path]:
    """A mode's networks: those that go with non-commercial weights, and the free ones."""
    return _file(mode if _file(mode).exists() else f"{mode}_open"), _file(f"{mode}_open")


SHIPPED = {name: _file(name) for name in MODEL_NAMES if _file(name).exists()}
SHIPPED["default"] = _file(or_open("default"))
REFINERS, REVISERS, REVIEWERS = _judges("offline"), _judges("lag"), _judges("review")
