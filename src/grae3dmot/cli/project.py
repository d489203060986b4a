"""`grae use` and `grae report`: before and after `dvc repro`."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError

log = logging.getLogger(__name__)
_EXTERNAL = Path("external")
_FRESH = {"evaluate": {"official": False}, "ablations": {"seeds": [0]}}
_SHOWN = (
    "amota",
    "amotp",
    "mota",
    "motp",
    "recall",
    "ids",
    "frag",
    "miss",
    "mismatch",
    "HOTA",
    "DetA",
    "AssA",
)


def use(
    experiment: Annotated[Path, Argument(help="A file of settings under experiments/.")],
    root: Annotated[Path | None, Option(help="Your copy of its data set.")] = None,
    params: o.Params = o.PARAMS,
) -> None:
    """Write an experiment's settings into params.yaml, and link its data set into external/."""
    from grae3dmot.cli.params import read_yaml, resolve, write_yaml
    from grae3dmot.core.settings import merge

    values, changes = read_yaml(params, "rt"), read_yaml(experiment)
    if "data" in changes:  # a whole experiment, which must not inherit another's recipe
        values["data"], values["preset"] = changes.pop("data"), "default"
        for section in ("model", "train", "track"):
            _cleared(values.get(section, {}))
        changes = merge(_FRESH, changes)
    _updated(values, changes)
    parameters = resolve(values, str(experiment))
    links = {
        Path(*data.root.parts[:2])
        for data in parameters.data.values()
        if data.root.parts[:1] == _EXTERNAL.parts
    }
    if root is not None and len(links) != 1:
        raise GraeError(f"{experiment}: --root needs exactly one data set under {_EXTERNAL}/")
    for data in parameters.data.values():
        for path in filter(
            None, (data.root, *(data.detections / d for d in data.detectors), data.poses)
        ):
            if path.parts[:1] == _EXTERNAL.parts:
                real = path if root is None else Path(root, *path.parts[2:])
                if not real.exists():
                    hint = "" if root else "; give your data set's folder with --root"
                    raise GraeError(f"{real}: not found, and {experiment} needs it{hint}")
    if root is not None:
        (link,) = links
        if link.exists() and not link.is_symlink():
            raise GraeError(f"{link}: is a real folder; leave out --root to use it")
        target = root.resolve()
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    write_yaml(params, values)
    log.info("%s now runs %s; next: make repro", params, ", ".join(parameters.data))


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


def report(params: o.Params = o.PARAMS) -> None:
    """Print the pipeline's scores."""
    from grae3dmot.cli.params import OUTPUTS, load
    from grae3dmot.reporting.text import table

    for name, data in load(params).data.items():
        if not (path := OUTPUTS / name / "metrics.json").exists():
            raise GraeError(f"{path}: not found; run make repro first")
        rows = [
            {"tracker": tracker}
            | {k: v for k, v in figures.items() if k.rpartition(".")[2] in _SHOWN}
            for tracker, figures in json.loads(path.read_text()).items()
        ]
        print(f"\n{name}: {data.description or data.eval_split}")
        print(table(rows) if rows else f"no labels; the tracks are in {OUTPUTS / name / 'tracks'}")
