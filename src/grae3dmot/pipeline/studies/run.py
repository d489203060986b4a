"""Running studies through DVC, and writing their tables from the MLflow runs."""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import read_text
from grae3dmot.core.outputs import FileKind, claim
from grae3dmot.pipeline.params import load, read_yaml, write_yaml
from grae3dmot.pipeline.runs import Runs
from grae3dmot.pipeline.stages.row import row
from grae3dmot.pipeline.studies.plan import STUDIES, Plan, Study
from grae3dmot.pipeline.studies.tables import STUDY_TABLE, write_study

log = logging.getLogger(__name__)
PIPELINE = Path("experiments/dvc.yaml")


def _is_plan(path: Path) -> bool:
    text = read_text(path)
    return text.startswith("stages:") and not re.search(r"cmd:(?!\s+grae stage )", text)


_PLAN = FileKind("a plan of studies", (".yaml",), _is_plan)


def run_studies(
    names: list[str], params: Path, folder: Path, *, plan_only: bool, force: bool
) -> Iterator[str]:
    """Yields each study's table as Markdown. No `names` means every study."""
    files = {path.stem: path for path in sorted(STUDIES.glob("*.yaml"))}
    if unknown := [name for name in names if name not in files]:
        raise GraeError(f"{STUDIES}: has no study {listing(unknown)}; it has {listing(files, 20)}")
    names, data_sets = names or list(files), load(params).data_paths
    for name in () if plan_only else names:
        for suffix in STUDY_TABLE.suffixes:
            claim(folder / f"{name}{suffix}", STUDY_TABLE, data_sets=data_sets, force=force)
    pipeline = claim(PIPELINE, _PLAN, force=force)
    plan = Plan(read_yaml(params), str(params))
    planned = {name: plan.add_study(files[name]) for name in names}
    with pipeline.writing() as path:
        write_yaml(path, {"stages": plan.stages})
    if plan_only:
        return
    if plan.stages:
        _reproduce()
    for name, (study, results) in planned.items():
        if results:
            yield _write_tables(study, results, folder / name)
        else:
            log.info("%s is skipped: %s has no %s data set", name, params, study.format)


def _reproduce() -> None:
    # The stages call `grae`.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", "dvc", "repro", str(PIPELINE)]
    if subprocess.run(command, env=os.environ | {"PATH": path}, check=False).returncode:
        raise GraeError("a stage failed; run the same command again to go on from there")


def _write_tables(study: Study, results: list[Path], stem: Path) -> str:
    runs, found = Runs(), []
    for result in results:
        if not runs.find(result=json.loads(read_text(result))["result"]):  # another MLflow store
            row(result.parent.parent / "rows" / result.name, result)
        record = json.loads(read_text(result))
        found.append(runs.find(result=record["result"])[0])
    columns = [c for c in study.columns if any(c in run.data.metrics for run in found)]
    # The columns may be another benchmark's, apart from those of cost.
    if record["overall"][0] not in {column.partition("/")[0] for column in columns}:
        columns = list(dict.fromkeys([*record["overall"][:5], *columns]))
    return write_study(stem, study.title, found, columns, record["overall"][0])
