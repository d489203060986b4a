"""Before and after `dvc repro`: choosing an experiment, and reading its scores."""

import json
import logging
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import check_writable, read_text, read_yaml
from grae3dmot.experiments.folders import EXTERNAL, METRICS_FILE, OUTPUTS
from grae3dmot.experiments.params import Parameters, resolve, write_yaml
from grae3dmot.experiments.params_text import spelled_out, update
from grae3dmot.experiments.runs import git
from grae3dmot.experiments.sections import flatten

log = logging.getLogger(__name__)


def use_experiment(experiment: Path, root: Path | None, params: Path, force: bool) -> Parameters:
    """Write the experiment's settings into `params`, and link `root` into external/.

    A file with a `data` section replaces every setting, and any other changes only its own.
    """
    check_writable(params)
    changes, last_used = read_yaml(experiment), OUTPUTS / f"used.{params.name}"
    if is_whole := "data" in changes:
        values: dict[str, Any] = spelled_out(changes, str(experiment))
    else:
        update(values := read_yaml(params, "rt"), changes)
    parameters = resolve(values, str(experiment))
    link = _link_for(parameters, root, experiment)
    if is_whole and params.exists() and not force:
        _check_nothing_is_lost(params, values, last_used)
    if root is not None and link is not None:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(root.resolve())
    for path in (params, last_used) if is_whole else (params,):
        write_yaml(path, values)
    return parameters


def read_scores(name: str) -> dict[str, dict[str, float]]:
    """Return each tracker's figures on one data set, or nothing if it has no labels."""
    if not (path := OUTPUTS / name / METRICS_FILE).exists():
        raise GraeError(f"{path}: not found; run make repro first")
    return json.loads(read_text(path))


def _link_for(parameters: Parameters, root: Path | None, experiment: Path) -> Path | None:
    """Where `root` is to be linked, once all the data is known to be there."""
    external = [path for path in parameters.data_paths if EXTERNAL in path.parents]
    links = sorted({Path(*path.parts[:2]) for path in external})
    if root is not None and len(links) != 1:
        raise GraeError(
            f"{experiment}: --root links one folder under {EXTERNAL}/, "
            f"and this names {listing(links) or 'none'}"
        )
    for path in external:
        if not (real := path if root is None else Path(root, *path.parts[2:])).exists():
            hint = "" if root else "; give your data set's folder with --root"
            raise GraeError(f"{real}: not found, and {experiment} needs it{hint}")
    if root is not None and links[0].exists() and not links[0].is_symlink():
        raise GraeError(f"{links[0]}: is a real folder; leave out --root to use it")
    return None if root is None else links[0]


def _check_nothing_is_lost(params: Path, new: dict[str, Any], last_used: Path) -> None:
    """A value is safe if it stays, if git has it, or if the last experiment set it."""
    try:
        committed = YAML(typ="safe").load(git("-C", params.parent, "show", f"HEAD:./{params.name}"))
    except YAMLError:
        committed = None
    copies = [committed] if isinstance(committed, dict) else []
    copies += [read_yaml(last_used)] if last_used.exists() else []
    safe = [flatten(values) for values in (new, *copies)]
    lost = [
        f"{key}: {value}"
        for key, value in flatten(read_yaml(params)).items()
        if value is not None and all(values.get(key) != value for values in safe)
    ]
    if lost and copies:
        raise GraeError(
            f"{params}: has uncommitted settings that would be lost ({listing(lost, 8)}); "
            "commit them, or give --force"
        )
    if lost:  # outside git, nothing tells an edit from the file as it came
        log.warning("%s: replacing %s", params, listing(lost, len(lost)))
