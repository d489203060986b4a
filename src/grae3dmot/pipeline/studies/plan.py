"""Study files, and the DVC stages that they turn into."""

import itertools
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.files import to_json, write_text
from grae3dmot.core.settings import Settings, merge, parse
from grae3dmot.pipeline.folders import CACHE, EVAL_SCENES, MODEL, OUTPUTS, safe_name, tracks_path
from grae3dmot.pipeline.params import (
    TRAINING_SECTIONS,
    Baseline,
    FormatName,
    Parameters,
    read_yaml,
    resolve,
    write_yaml,
)
from grae3dmot.pipeline.runs import digest
from grae3dmot.pipeline.stages.row import Row

STUDIES = Path("experiments/studies")
# The code that a row runs beyond that of the evaluate stage.
_ROW_CODE = [Path(f"src/grae3dmot/pipeline/{name}.py") for name in ("stages/row", "timing")]
_SECTIONS = ("preset", "model", "train", "track")
_SYMBOLS = {"spatial_radius": "d_S", "max_track_age": "λ", "width": "C"}


class Study(Settings):
    title: str
    format: FormatName | None = None  # None: the first data set
    columns: list[str] = []  # metrics of the runs; empty for all overall ones
    matrix: dict[str, list[Any]] = {}  # a row for each combination
    rows: dict[str, dict[str, Any]] = {}  # named rows
    baselines: list[Baseline] = []
    measure_cost: bool = False  # adds fps, parameters and gflops

    def changes(self) -> dict[str, dict[str, Any]]:
        rows = dict(self.rows)
        for values in itertools.product(*self.matrix.values()) if self.matrix else ():
            changes = dict(zip(self.matrix, values, strict=True))
            names = ((key.rpartition(".")[2], value) for key, value in changes.items())
            label = ", ".join(
                f"{_SYMBOLS.get(k, k)} = {'∞' if v == float('inf') else v}" for k, v in names
            )
            rows[label] = changes
        return rows


@dataclass
class Plan:
    """Collects stages. Equal settings get equal names, so rows share trainings and tracks."""

    values: dict[str, Any]
    place: str

    def __post_init__(self) -> None:
        self.main = read_yaml(Path("dvc.yaml"))["stages"]
        self.stages: dict[str, Any] = {}

    def add_study(self, path: Path) -> tuple[Study, list[Path]]:
        """The study and its rows' result files; none if its data set is not configured."""
        study, base = parse(Study, read_yaml(path), str(path)), resolve(self.values, self.place)
        name = next(
            (n for n, data in base.data.items() if study.format in (None, data.format)), None
        )
        if name is None:
            return study, []
        results = []
        rows: list[tuple[str, dict[str, Any] | None]] = [*study.changes().items()]
        rows += [(baseline, None) for baseline in study.baselines]
        if not rows:
            raise GraeError(f"{path}: has no rows; give 'matrix' or 'rows'")
        for label, changes in rows:
            for seed in base.ablations.seeds[: 1 if changes is None else None]:
                full = self._parameters(name, {"train.seed": seed}, path)
                own = self._parameters(name, {"train.seed": seed, **(changes or {})}, path)
                params, tracker, tracks = self._tracked(
                    name, own, label if changes is None else None
                )
                row = Row(
                    study=path.stem,
                    label=label,
                    data=name,
                    params=params,
                    tracker=str(tracker),
                    is_baseline=changes is None,
                    tracks=tracks,
                    reference=self._tracked(name, full, None)[2],
                    measure_cost=study.measure_cost,
                )
                results.append(self._scored(row, own))
        return study, results

    def _parameters(self, name: str, changes: dict[str, Any], path: Path) -> Parameters:
        values = self.values
        for key, value in changes.items():
            if key.partition(".")[0] not in _SECTIONS:
                raise GraeError(f"{path}: '{key}': a row can change only {', '.join(_SECTIONS)}")
            for part in reversed(key.split(".")):
                value = {part: value}
            values = merge(values, value)
        return resolve(values, str(path), name)

    def _stage(
        self,
        title: str,
        like: str,
        name: str,
        command: list[str | Path],
        deps: list[Path],
        out: Path,
    ) -> None:
        """It depends on the same code as the main pipeline's stage `like`."""
        code = [dep for dep in self.main[like]["do"]["deps"] if dep.startswith("src/")]
        words = (word.as_posix() if isinstance(word, Path) else word for word in command)
        self.stages[f"{name.replace('.', '-')}-{title}"] = {
            "wdir": "..",
            "cmd": shlex.join(["grae", "stage", *words]),
            "deps": [*dict.fromkeys(path.as_posix() for path in deps), *code],
            "outs": [out.as_posix()],
        }

    def _saved(self, name: str, parameters: Parameters, *sections: str) -> Path:
        values = parameters.model_dump(include=set(sections)) | {
            "data": {name: parameters.dataset(name).model_dump(mode="json")}
        }
        path = OUTPUTS / name / "studies" / "params" / f"{digest(values)}.yaml"
        write_yaml(path, values)
        return path

    def _tracked(
        self, name: str, parameters: Parameters, baseline: str | None
    ) -> tuple[Path, Path | str, Path]:
        folder, main = OUTPUTS / name, resolve(self.values, self.place, name)
        command: list[str | Path]
        tracker: Path | str = baseline or folder / MODEL
        if baseline is None and (parameters.model, parameters.train) != (main.model, main.train):
            params = self._saved(name, parameters, *TRAINING_SECTIONS)
            tracker = folder / "studies" / "models" / params.stem
            command = ["train", name, "--params", params, "--output", tracker]
            self._stage(
                f"train-{params.stem}", "train", name, command, [params, folder / CACHE], tracker
            )
        params = self._saved(name, parameters, *TRAINING_SECTIONS, "track", "evaluate", "ablations")
        key = safe_name(baseline) if baseline else digest([str(tracker), parameters.rules])
        output = folder / "studies" / "tracks" / key
        which = "--baseline" if baseline else "--weights"
        command = ["track", name, "--params", params, which, tracker, "--output", output]
        deps = [
            params,
            folder / EVAL_SCENES,
            *(_code_of(baseline) if baseline else [Path(tracker)]),
        ]
        self._stage(f"track-{key}", "track", name, command, deps, output)
        return (
            params,
            tracker,
            tracks_path(output, parameters.dataset(name).format, baseline or MODEL),
        )

    def _scored(self, row: Row, parameters: Parameters) -> Path:
        folder, key = OUTPUTS / row.data / "studies", digest(row.model_dump())
        description, result = folder / "rows" / f"{key}.json", folder / "results" / f"{key}.json"
        write_text(description, to_json(row.model_dump(mode="json")))
        deps = [
            description,
            row.params,
            row.tracks.parent,
            row.reference.parent,
            parameters.dataset(row.data).root,
            *_ROW_CODE,
        ]
        self._stage(f"row-{key}", "evaluate", row.data, ["row", description, result], deps, result)
        return result


def _code_of(baseline: str) -> list[Path]:
    """The file of a user's associator if it lies in the project, so that an edit reruns its row."""
    module, is_a_class, _ = baseline.partition(":")
    project, stem = Path.cwd(), module.replace(".", "/")
    files = (
        (project / folder / name).resolve()
        for folder in ("", *sys.path)
        for name in (f"{stem}/__init__.py", f"{stem}.py")
    )
    found = next(filter(Path.is_file, files), None) if is_a_class else None
    return [found.relative_to(project)] if found and found.is_relative_to(project) else []
