"""The judge stage: the offline mode's networks, from a graph cache and some online trackers."""

from itertools import islice
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FileKind, claim
from grae3dmot.experiments.folders import CACHE, OUTPUTS, REFINER_FILE
from grae3dmot.experiments.params import Parameters
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.workers.notices import silenced
from grae3dmot.tracking import sequence
from grae3dmot.training.offline.examples import CLIPS, Examples
from grae3dmot.training.offline.fit import fit_refiner

# A trained file cannot be made again in a moment, so only `--force` replaces one.
_JUDGE = FileKind("a judge", (".safetensors",), lambda _: False)


def judge(
    parameters: Parameters, name: str, models: list[str], path: Path | None, force: bool
) -> None:
    """Train the refiner on the tracks of `models`, or else of those that the parameters name."""
    parameters.dataset(name)
    if not models and name not in parameters.refiner:
        raise GraeError(f"give --model, or set refiner.{name}.models in the parameters")
    models = models or parameters.refiner[name].models
    cache, path = OUTPUTS / name / CACHE, path or OUTPUTS / name / REFINER_FILE
    reads = cache, *filter(Path.is_file, map(Path, models))
    output = claim(path, _JUDGE, reads=reads, data_sets=parameters.data_paths, force=force)
    examples = Examples(cache, parameters.train, models)
    with silenced(sequence.log):  # the clips' faults are there on purpose
        clips = list(progress(islice(examples, CLIPS), "tracking", " clips", CLIPS))
    with output.writing() as place:
        fit_refiner(clips, examples.trained_on, examples.terms, parameters.train.seed).save(place)
