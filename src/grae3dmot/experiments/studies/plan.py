"""The DVC stages that studies turn into.

They form a DVC project of their own in outputs/NAME/studies, which git and `dvc exp` never see.
"""

import math
import os
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_yaml, to_json, write_text
from grae3dmot.core.settings import merge
from grae3dmot.core.shipped import REFINERS
from grae3dmot.experiments.folders import (
    CACHE,
    EVAL_SCENES,
    INPUTS,
    MODEL,
    OUTPUTS,
    safe_name,
    tracks_path,
)
from grae3dmot.experiments.params import Parameters, defaults, own_values, resolve, write_yaml
from grae3dmot.experiments.runs import digest, file_digest
from grae3dmot.experiments.sections import nested, without_equal
from grae3dmot.experiments.stages.row import StudyRow
from grae3dmot.experiments.studies.study import Study
from grae3dmot.jobs.tracker_files import code_of, files_of
from grae3dmot.tracking.models import find_weights
from grae3dmot.training.presets import preset

# All that a row with another preset takes over from the parameters' recipe, besides the frames
# of an epoch.
_BUDGET = {"epochs", "validation_folds", "validation_fold", "validation_scenes"}
_CONFIG = "[core]\n    no_scm = true\n    analytics = false\n    check_update = false\n"


@dataclass
class _Entry:
    """A row up to its tracks."""

    values: dict[str, Any]  # the parameters that make them, as far as they differ from the preset
    tracker: str
    tracks: Path
    stages: list[str]


class StudyPipeline:
    """One data set's stages. Equal settings get equal names, so rows share trainings and tracks."""

    def __init__(self, values: dict[str, Any], place: str, name: str) -> None:
        self.values, self.name = own_values(values, place, name), name
        self.base, self.folder = resolve(values, place, name), OUTPUTS / name / "studies"
        self.main = read_yaml(Path("dvc.yaml"))["stages"]
        self.stages: dict[str, Any] = {}
        self.kept: set[str] = set()
        self.code: dict[str, Path] = {}

    def add(
        self, title: str, study: Study, place: str, keep: Collection[str] = ()
    ) -> dict[str, Path]:
        """Plan a study, and map its rows' stages to their results. Rows in `keep` reuse tracks."""
        results: dict[str, Path] = {}
        seeds, trained = self.base.ablations.seeds, dict(study.trained)
        for label in study.labels:
            for seed in seeds if label in trained else seeds[:1]:
                own, reference = (
                    self._entry(study, row, seed, place) for row in (label, study.reference)
                )
                if label in keep and own.tracks.exists():
                    self.kept.update(own.stages)
                scoring = {k: v for k, v in self.values.items() if k in ("evaluate", "ablations")}
                row = StudyRow(
                    study=title,
                    label=label,
                    data=self.name,
                    params=self._saved(own.values | scoring, described=True),
                    tracker=own.tracker,
                    is_trained=label in trained,
                    tracks=own.tracks,
                    reference=reference.tracks,
                    measure_cost=study.measure_cost,
                )
                results |= self._scored(row)
        return results

    def write(self) -> None:
        """Write the DVC project, without the stages of kept rows."""
        write_text(self.folder / ".dvc/config", _CONFIG)
        stages = {name: stage for name, stage in self.stages.items() if name not in self.kept}
        write_yaml(self.folder / "dvc.yaml", {"stages": stages})

    def _entry(self, study: Study, label: str | None, seed: int, place: str) -> _Entry:
        if label in study.files:
            if not (file := study.files[label]).exists():
                raise GraeError(f"{file}: not found, and {place} needs it")
            return _Entry({}, file.as_posix(), file, [])
        if label in study.weights:
            find_weights(study.weights[label])
            return self._untrained(study.weights[label])
        if label in study.baselines:
            return self._untrained(str(label))
        changes = nested({"train.seed": seed, **study.settings})
        changes = merge(changes, nested(dict(study.trained).get(label or "", {})))
        values = self.values
        if changes.get("preset", self.base.preset) != self.base.preset:
            values = {k: v for k, v in values.items() if k not in ("model", "track")}
            own, other = self.base.train, preset(changes["preset"]).train
            steps = math.ceil(own.steps_per_epoch * own.step_frames / other.step_frames)
            values["train"] = own.model_dump(include=_BUDGET) | {"steps_per_epoch": steps}
        return self._trained(resolve(merge(values, changes), place, self.name))

    def _trained(self, parameters: Parameters) -> _Entry:
        sections = parameters.model_dump(include={"preset", "model", "train"})
        sections["track"] = parameters.rules_of(MODEL)
        if parameters.track.offline:
            sections["track"]["offline"] = True
        values = without_equal(sections, defaults(parameters, self.name))
        training = {k: v for k, v in values.items() if k != "track"}
        key, params = digest(training), self._saved(training)
        model = self.folder / "models" / key
        command = "--params", params, "--output", model
        deps = [params, OUTPUTS / self.name / CACHE, *files_of(parameters.train.init).values()]
        self._stage(f"train-{key}", "train", [self.name, *command], deps, model)
        entry = self._tracked(digest(values), values, "--weights", model.as_posix(), [model])
        entry.stages.append(f"train-{key}")
        return entry

    def _untrained(self, tracker: str) -> _Entry:
        values, deps = {}, list(files_of(tracker).values())
        if file := self.base.track.files.get(tracker):
            values, deps = {"track": {"settings": {tracker: file.as_posix()}}}, [*deps, file]
        if self.base.track.offline:
            values = merge(values, {"track": {"offline": True}})
        return self._tracked(safe_name(tracker), values, "--baseline", tracker, deps)

    def _tracked(
        self, key: str, values: dict[str, Any], option: str, tracker: str, deps: list[Path]
    ) -> _Entry:
        params, output = self._saved(values), self.folder / "tracks" / key
        command = self.name, "--params", params, option, tracker, "--output", output
        deps = [params, OUTPUTS / self.name / EVAL_SCENES, *deps]
        deps += REFINERS if values.get("track", {}).get("offline") else ()
        deps += code_of(dataset := self.base.dataset(self.name).format)[0].values()
        self._stage(f"track-{key}", "track", command, deps, output)
        label = MODEL if option == "--weights" else tracker
        tracks = tracks_path(output, dataset, label)
        return _Entry(values, tracker, tracks, [f"track-{key}"])

    def _scored(self, row: StudyRow) -> dict[str, Path]:
        key = digest(row.model_dump())
        description, result = (self.folder / part / f"{key}.json" for part in ("rows", "results"))
        write_text(description, to_json(row.model_dump(mode="json")))
        labels = self.base.dataset(self.name).root, OUTPUTS / self.name / INPUTS / "extract"
        deps = [description, row.params, row.tracks, row.reference, *labels]
        deps += [Path(row.tracker)] if row.is_trained else []
        deps += [OUTPUTS / self.name / EVAL_SCENES] if row.measure_cost else []
        self._stage(f"row-{key}", "row", [description, result], deps, result)
        return {f"row-{key}": result}

    def _saved(self, values: dict[str, Any], described: bool = False) -> Path:
        """A file of parameters that is named after its content."""
        left_out = set() if described else {"description"}
        data = self.base.dataset(self.name).model_dump(mode="json", exclude=left_out)
        shared = self.base.model_dump(
            include={"extract", "cache", "compute"}, exclude_defaults=True
        )
        values = {"data": {self.name: data}, **shared, **values}
        path = self.folder / "params" / f"{digest(values)}.yaml"
        if not path.exists():
            write_yaml(path, values)
        return path

    def _stage(
        self, title: str, kind: str, command: Iterable[str | Path], deps: list[Path], out: Path
    ) -> None:
        words = (word.as_posix() if isinstance(word, Path) else word for word in command)
        project = shlex.quote(self._relative(Path()))
        self.stages[title] = {
            "cmd": f"cd {project} && {shlex.join(['grae', 'stage', kind, *words])}",
            "deps": list(dict.fromkeys(map(self._relative, [*deps, self._code(kind)]))),
            "outs": [{self._relative(out): {"cache": False}}],
        }

    def _code(self, kind: str) -> Path:
        """A file that changes with the code of the main pipeline's stage of this kind.

        Outside its own project DVC ignores nothing, and would count Python's caches as changes.
        """
        if kind not in self.code:
            like = (
                self.main if kind == "row" else [kind]
            )  # a row scores, and may track and time too
            deps = dict.fromkeys(dep for stage in like for dep in self.main[stage]["do"]["deps"])
            tops = [Path(dep) for dep in deps if dep.startswith("src/")]
            files = [f for top in tops for f in (top, *sorted(top.rglob("*.py"))) if f.is_file()]
            self.code[kind] = self.folder / "code" / kind
            write_text(self.code[kind], "".join(f"{file_digest(f)} {f}\n" for f in files))
        return self.code[kind]

    def _relative(self, path: Path) -> str:
        if path.is_relative_to(self.folder):
            return path.relative_to(self.folder).as_posix()
        return Path(os.path.relpath(path.absolute(), self.folder.resolve())).as_posix()
