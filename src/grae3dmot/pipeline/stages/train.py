"""The train stage: from the graph cache to weights, with its curves logged to MLflow."""

import json
from pathlib import Path
from typing import Any

from grae3dmot.core.files import write_text
from grae3dmot.core.outputs import FolderKind, claim, head
from grae3dmot.pipeline.folders import CACHE, MODEL, OUTPUTS, TRAINING_FILE, WEIGHTS_FILE
from grae3dmot.pipeline.params import TRAINING_SECTIONS, Parameters
from grae3dmot.pipeline.run_details import pipeline_tags, run_settings
from grae3dmot.pipeline.runs import Runs
from grae3dmot.tracking.weights import Weights
from grae3dmot.training.fit import Training

_TRAINED = FolderKind(
    "a trained model",
    lambda entry: entry.name in (WEIGHTS_FILE, TRAINING_FILE),
    lambda entry: head(entry.with_name(TRAINING_FILE)).split()[:2] == [b"{", b'"training":'],
)


def train(parameters: Parameters, name: str, target: Path | None, force: bool) -> None:
    """It goes on from the last checkpoint of an equal run."""
    folder, start = OUTPUTS / name, Path(parameters.train.init)
    output = claim(
        target or folder / MODEL,
        _TRAINED,
        reads=[folder / CACHE, start if start.is_file() else None],
        data_sets=parameters.data_paths,
        force=force,
    )
    training = Training(folder / CACHE, parameters.model, parameters.train, parameters.compute)
    live = TrainingLog(parameters, name, training.fingerprint)

    def finish(weights: Weights, curves: list[dict[str, float]]) -> None:
        record = {"training": training.fingerprint, "curves": curves}
        with output.writing() as scratch:
            weights.save(scratch / WEIGHTS_FILE)
            write_text(scratch / TRAINING_FILE, json.dumps(record, indent=1))
        live.finish(output.path / WEIGHTS_FILE)

    training.run(folder / "checkpoints", live.add, finish)


class TrainingLog:
    """Opens its run on first use, which happens in the first process only."""

    def __init__(self, parameters: Parameters, name: str, fingerprint: str) -> None:
        self.parameters, self.name, self.fingerprint = parameters, name, fingerprint
        self.opened: tuple[Runs, Any] | None = None

    def _open(self) -> tuple[Runs, Any]:
        if self.opened is None:
            runs = Runs()
            run = runs.open(self.name, self.parameters.preset, self.fingerprint, None)
            settings = run_settings(self.parameters, self.name, *TRAINING_SECTIONS)
            runs.log(run, settings, pipeline_tags(self.parameters, self.name))
            self.opened = runs, run
        return self.opened

    def add(self, curves: list[dict[str, float]]) -> None:
        runs, run = self._open()
        runs.log(run, curves=curves)

    def finish(self, weights: Path) -> None:
        runs, run = self._open()
        runs.log(run, files=[weights])
        runs.client.set_terminated(run.info.run_id)
