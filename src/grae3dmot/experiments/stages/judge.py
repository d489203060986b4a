"""The judge stage: the networks of the offline mode or of a delay, from a cache and trackers."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FileKind, claim
from grae3dmot.experiments.folders import CACHE, OUTPUTS, REFINER_FILE, REVISER_FILE
from grae3dmot.experiments.params import Parameters
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.workers.notices import silenced
from grae3dmot.tracking import sequence
from grae3dmot.tracking.lag.reviser import Reviser
from grae3dmot.tracking.offline.refiner import Refiner
from grae3dmot.training.lag.examples import due_clips
from grae3dmot.training.lag.fit import fit_reviser
from grae3dmot.training.offline.examples import CLIPS, Examples
from grae3dmot.training.offline.fit import fit_refiner

T = TypeVar("T")
# A trained file cannot be made again in a moment, so only `--force` replaces one.
_JUDGE = FileKind("a judge", (".safetensors",), lambda _: False)


def judge(
    parameters: Parameters,
    name: str,
    models: list[str],
    path: Path | None,
    force: bool,
    lag: bool = False,
) -> None:
    """Train the refiner, or with `lag` the reviser, on `models` or those in the parameters."""
    parameters.dataset(name)
    if not models and name not in parameters.refiner:
        raise GraeError(f"give --model, or set refiner.{name}.models in the parameters")
    models = models or parameters.refiner[name].models
    cache, path = (
        OUTPUTS / name / CACHE,
        path or OUTPUTS / name / (REVISER_FILE if lag else REFINER_FILE),
    )
    reads = cache, *filter(Path.is_file, map(Path, models))
    output = claim(path, _JUDGE, reads=reads, data_sets=parameters.data_paths, force=force)
    examples = Examples(cache, parameters.train, models)
    with silenced(sequence.log):  # the clips' faults are there on purpose
        trained = (_reviser if lag else _refiner)(examples, parameters.train.seed)
    with output.writing() as place:
        trained.save(place)


def _refiner(examples: Examples, seed: int) -> Refiner:
    return fit_refiner(_enough(examples), examples.trained_on, examples.terms, seed)


def _reviser(examples: Examples, seed: int) -> Reviser:
    clips = _enough(due_clips(examples, seed))
    return fit_reviser(clips, examples.trained_on, examples.terms, seed)


def _enough(clips: Iterable[T]) -> list[T]:
    return list(progress(islice(clips, CLIPS), "tracking", " clips", CLIPS))
