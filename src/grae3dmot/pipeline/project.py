"""Before and after `dvc repro`: choosing an experiment, and reading its scores."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import check_writable, read_text
from grae3dmot.core.settings import merge
from grae3dmot.pipeline.folders import METRICS_FILE, OUTPUTS
from grae3dmot.pipeline.params import Parameters, read_yaml, resolve, write_yaml

_EXTERNAL = Path("external")
_FRESH = {"evaluate": {"official": False}, "ablations": {"seeds": [0]}}


def use_experiment(experiment: Path, root: Path | None, params: Path) -> Parameters:
    """Write the experiment's settings into `params`, and link `root` into external/."""
    check_writable(params)
    values, changes = read_yaml(params, "rt"), read_yaml(experiment)
    if "data" in changes:  # a whole experiment, which must not inherit another's recipe
        values["data"], values["preset"] = changes.pop("data"), "default"
        for section in ("model", "train", "track"):
            _cleared(values.get(section, {}))
        changes = merge(_FRESH, changes)
    _updated(values, changes)
    parameters = resolve(values, str(experiment))
    external = [path for path in parameters.data_paths if _EXTERNAL in path.parents]
    links = sorted({Path(*path.parts[:2]) for path in external})
    if root is not None and len(links) != 1:
        raise GraeError(
            f"{experiment}: --root links one folder under {_EXTERNAL}/, "
            f"and this names {listing(links) or 'none'}"
        )
    for path in external:
        if not (real := path if root is None else Path(root, *path.parts[2:])).exists():
            hint = "" if root else "; give your data set's folder with --root"
            raise GraeError(f"{real}: not found, and {experiment} needs it{hint}")
    if root is not None:
        _link(links[0], root.resolve())
    write_yaml(params, values)
    return parameters


def read_scores(name: str) -> dict[str, dict[str, float]]:
    """Each tracker's figures on one data set; empty if it has no labels."""
    if not (path := OUTPUTS / name / METRICS_FILE).exists():
        raise GraeError(f"{path}: not found; run make repro first")
    return json.loads(read_text(path))


def _link(link: Path, target: Path) -> None:
    if link.exists() and not link.is_symlink():
        raise GraeError(f"{link}: is a real folder; leave out --root to use it")
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _cleared(section: dict[str, Any]) -> None:
    for key, value in section.items():
        if isinstance(value, dict):
            _cleared(value)
        elif key != "baselines":
            section[key] = None


def _updated(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """In place, so that the file's comments stay."""
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _updated(values[key], value)
        else:
            values[key] = value
