"""A search in MLflow: a run for the search, and under it a run for each trial and the result."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grae3dmot.core.io.files import write_text
from grae3dmot.experiments.runs import RunStore, digest, git_tags
from grae3dmot.experiments.tuning.space import Rules
from grae3dmot.experiments.tuning.trials import Figures
from grae3dmot.experiments.tuning.verdict import Verdict

EXPERIMENT = "tuning"


class SearchLog:
    """A search's runs are its memory too: a trial with a finished run is not scored again."""

    def __init__(self, key: str, name: str, params: Mapping[str, Any]) -> None:
        """`key` stands for all that the search depends on."""
        self._runs, self._key = RunStore(), key
        self._search = self._runs.open(EXPERIMENT, name, None, key)
        if self._search.info.status != "FINISHED":
            self._runs.log(self._search, params, git_tags() | {"result": key})
            self._runs.client.set_terminated(self._search.info.run_id)
        self._finished = {}
        for run in self._runs.find(search=key):
            if run.info.status == "FINISHED":
                self._finished[run.data.tags["search_step"]] = run
            else:  # cut off while it was being logged
                self._runs.client.delete_run(run.info.run_id)

    def __len__(self) -> int:
        """The trials that were on record at the start."""
        return sum("maximised" in run.data.tags for run in self._finished.values())

    def figures(self, number: int, rules: Rules) -> Figures | None:
        """Return this trial's figures from an earlier search, or None if it has none."""
        run = self._finished.get(digest([number, rules]))
        return run and {run.data.tags["maximised"]: math.nan} | run.data.metrics

    def add_trial(self, number: int, rules: Rules, figures: Figures) -> None:
        """Log a scored trial as a finished run under the search's."""
        tags = {"search_step": digest([number, rules]), "maximised": next(iter(figures))}
        self._add(f"trial {number}", rules, figures, tags, [])

    def add_result(self, verdict: Verdict) -> None:
        """Log the held-out scores with the settings file, unless they are on record."""
        if (step := digest(["result", verdict.trials, verdict.best])) in self._finished:
            return
        gap = verdict.on_held_out
        values = {"defaults": gap.a, "best_trial": gap.b, "gain": gap.difference}
        values |= {"gain_low": gap.low, "gain_high": gap.high}
        figures = {f"held_out.{verdict.metric}.{name}": value for name, value in values.items()}
        name = f"result of {verdict.trials} trials"
        with tempfile.TemporaryDirectory() as scratch:
            write_text(file := Path(scratch, "settings.yaml"), verdict.as_yaml())
            self._add(name, verdict.rules, figures, {"search_step": step}, [file])

    def _add(
        self, name: str, rules: Rules, figures: Figures, tags: dict[str, str], files: list[Path]
    ) -> None:
        search, client = self._search.info, self._runs.client
        tags = tags | {"search": self._key, "mlflow.parentRunId": search.run_id}
        run = client.create_run(search.experiment_id, run_name=name, tags=tags)
        self._runs.log(run, rules, curves=[figures | {"step": 0}], files=files)
        client.set_terminated(run.info.run_id)
