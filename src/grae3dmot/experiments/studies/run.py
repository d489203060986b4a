"""Running studies through DVC, and writing their tables from the MLflow runs."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_text, read_yaml
from grae3dmot.core.io.outputs import Output, claim
from grae3dmot.core.settings import parse
from grae3dmot.experiments.params import Parameters, resolve
from grae3dmot.experiments.reproduce import reproduce
from grae3dmot.experiments.runs import RunStore, git
from grae3dmot.experiments.stages.row import row
from grae3dmot.experiments.studies.plan import StudyPipeline
from grae3dmot.experiments.studies.study import Study, find_studies
from grae3dmot.experiments.studies.tables import STUDY_TABLE, data_of, write_study
from grae3dmot.formats.table.sheet import as_text_cell

log = logging.getLogger(__name__)


def run_studies(
    names: list[str],
    params: Path,
    folder: Path | None,
    *,
    keep: list[str],
    plan_only: bool,
    force: bool,
) -> Iterator[str]:
    """Run the studies, and yield each one's table as Markdown as soon as its rows are done."""
    values, files = read_yaml(params), find_studies(names)
    base, plans, planned = resolve(values, str(params)), dict[str, StudyPipeline](), []
    studies = {title: parse(Study, read_yaml(path), str(path)) for title, path in files.items()}
    labels = [label for study in studies.values() for label in study.labels]
    if unknown := [label for label in keep if label not in labels]:
        raise GraeError(f"--keep: there is no row {listing(unknown)}; choose {listing(labels, 20)}")
    for title, study in studies.items():
        if (name := study.data_set(base)) is None:
            wanted = study.data or study.format
            log.info("%s is skipped: %s has no %s data set", title, params, wanted)
            continue
        stem = (folder or base.ablations.output) / title
        outputs = {} if plan_only else _claim_tables(stem, base, name, force)
        plan = plans.setdefault(name, StudyPipeline(values, str(params), name))
        planned.append((study, plan, plan.add(title, study, str(files[title]), keep), outputs))
    for plan in plans.values():
        plan.write()
    if plan_only or not plans:
        return
    reproduce(Path(), *(f"cache@{name}" for name in plans))
    for study, plan, results, outputs in planned:
        reproduce(plan.folder, "--no-run-cache", *results)
        yield _write_tables(study, list(results.values()), outputs)


def _claim_tables(stem: Path, base: Parameters, name: str, force: bool) -> dict[str, Output]:
    """A table of other data is another result, not an earlier version of this one."""
    table, data = Path(f"{stem}.csv"), as_text_cell(base.dataset(name).description or name)
    if (other := data_of(table)) not in (None, data) and not force:
        raise GraeError(
            f"{table}: was made on other data ({other}); "
            "choose another --output, or give --force to replace it"
        )
    outputs = {}
    for end in STUDY_TABLE.suffixes:
        path = Path(f"{stem}{end}")
        # A clone has the tables without their receipts, and git keeps what is replaced.
        free = force or (other == data and _is_committed(path))
        outputs[end] = claim(path, STUDY_TABLE, data_sets=base.data_paths, force=free)
    return outputs


def _is_committed(path: Path) -> bool:
    in_git = git("-C", path.parent, "rev-parse", "--verify", "--quiet", f"HEAD:./{path.name}")
    return bool(in_git) and in_git == git("-C", path.parent, "hash-object", path.name)


def _write_tables(study: Study, results: list[Path], outputs: dict[str, Output]) -> str:
    runs, found = RunStore(), []
    for result in results:
        if not runs.find(result=json.loads(read_text(result))["result"]):  # another MLflow store
            row(result.parent.parent / "rows" / result.name, result)
        record = json.loads(read_text(result))
        found.append(runs.find(result=record["result"])[0])
    columns = [c for c in study.columns if any(c in run.data.metrics for run in found)]
    # The columns may be another benchmark's, apart from those of cost.
    if record["overall"][0] not in {column.partition("/")[0] for column in columns}:
        columns = list(dict.fromkeys([*record["overall"][:5], *columns]))
    with ExitStack() as stack:
        places = {end: stack.enter_context(output.writing()) for end, output in outputs.items()}
        return write_study(places, study, found, columns, record["overall"][0])
