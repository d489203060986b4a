"""The train stage: from the graph cache to weights, with its curves logged to MLflow."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from grae3dmot import evaluation
from grae3dmot.core.io.files import read_text, write_text
from grae3dmot.core.io.outputs import FolderKind, claim, head
from grae3dmot.experiments.folders import CACHE, MODEL, OUTPUTS, TRAINING_FILE, WEIGHTS_FILE
from grae3dmot.experiments.params import TRAINING_SECTIONS, Parameters
from grae3dmot.experiments.run_details import pipeline_tags, run_settings
from grae3dmot.experiments.runs import RunStore, file_digest
from grae3dmot.formats import load_format
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.training.fit import Training
from grae3dmot.training.module import Validation

_TRAINED = FolderKind(
    "a trained model",
    lambda entry: entry.name in (WEIGHTS_FILE, TRAINING_FILE),
    lambda entry: head(entry.with_name(TRAINING_FILE)).split()[:2] == [b"{", b'"training":'],
)


def train(parameters: Parameters, name: str, target: Path | None, force: bool) -> None:
    """Train on the graph cache, going on from the last checkpoint of an equal run."""
    dataset = parameters.dataset(name).format
    folder, start = OUTPUTS / name, Path(parameters.train.init)
    output = claim(
        target or folder / MODEL,
        _TRAINED,
        reads=[folder / CACHE, start if start.is_file() else None],
        data_sets=parameters.data_paths,
        force=force,
    )
    validation = Validation(load_format(dataset).rules, partial(evaluation.score, dataset))
    recipe = parameters.model, parameters.train, parameters.compute
    training = Training(folder / CACHE, *recipe, validation)
    checkpoints = folder / "checkpoints"
    live = TrainingLog(parameters, name, checkpoints / training.fingerprint)

    def finish(weights: Weights, curves: list[dict[str, float]]) -> None:
        record = {"training": training.fingerprint, "curves": curves}
        with output.writing() as scratch:
            weights.save(scratch / WEIGHTS_FILE)
            write_text(scratch / TRAINING_FILE, json.dumps(record, indent=1))
        live.finish(output.path / WEIGHTS_FILE)

    try:
        training.run(checkpoints, live.add, finish)
    except BaseException as error:  # Lightning turns Ctrl-C and SIGTERM into SystemExit
        live.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise


class TrainingLog:
    """A training's MLflow run is opened on first use, so in the first process only.

    Each training gets a new run. Only a stopped one, named beside its checkpoint, goes on.
    """

    def __init__(self, parameters: Parameters, name: str, checkpoints: Path) -> None:
        self.parameters, self.name, self.checkpoints = parameters, name, checkpoints
        self.opened: tuple[RunStore, Any] | None = None

    def _open(self) -> tuple[RunStore, Any]:
        if self.opened is None:
            runs, note, tags = (
                RunStore(),
                self.checkpoints / "run",
                {"training": self.checkpoints.name},
            )
            identity = read_text(note) if note.exists() else None
            stopped = (r for r in runs.find(self.name, **tags) if r.info.status != "FINISHED")
            run = next((run for run in stopped if run.info.run_id == identity), None)
            if run is None:
                tags |= pipeline_tags(self.parameters, self.name)
                run = runs.create(self.name, self.parameters.preset, tags)
            self.opened = runs, run
            write_text(note, run.info.run_id)
            runs.client.update_run(run.info.run_id, "RUNNING")
            runs.log(run, run_settings(self.parameters, self.name, *TRAINING_SECTIONS))
        return self.opened

    def add(self, curves: list[dict[str, float]]) -> None:
        """Log those points of the curves so far that the run lacks."""
        runs, run = self._open()
        runs.log(run, curves=curves)

    def finish(self, weights: Path) -> None:
        """Attach the weights, by which their first scores will find this run."""
        runs, run = self._open()
        runs.log(run, files=[weights])
        runs.log(run, tags={"weights": file_digest(weights)})
        self.end("FINISHED")

    def end(self, status: str) -> None:
        """Close the run with an MLflow status, if this process has opened it."""
        if self.opened is not None:
            (runs, run), self.opened = self.opened, None
            runs.client.set_terminated(run.info.run_id, status)
