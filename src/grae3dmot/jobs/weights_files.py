"""Writing a model's weights again: in today's format, or as ONNX."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import write_bytes
from grae3dmot.core.io.outputs import FileKind, claim, head
from grae3dmot.jobs.model_source import model_source
from grae3dmot.tracking.models import load_model, require_torch_for
from grae3dmot.tracking.storage.weights import Weights

# A trained file cannot be made again in a moment, so only `--force` replaces one.
_WEIGHTS = FileKind("a converted weights file", (".safetensors",), lambda _: False)
_ONNX = FileKind(
    "an exported network", (".onnx",), lambda path: b"\x12\x09grae3dmot" in head(path, 32)
)


def convert(model: str, path: Path, force: bool) -> None:
    """Write the model's weights to `path` in today's format."""
    with _loaded(model) as weights:
        output = claim(path, _WEIGHTS, reads=[Path(weights.place)], force=force)
        with output.writing() as place:
            weights.save(place)


def export(model: str, path: Path, force: bool) -> None:
    """Write the network as ONNX. Its metadata holds the card, which names each input's columns."""
    from grae3dmot.models.onnx_runtime import described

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
