"""The settings and tags by which an MLflow run says what made it."""

import os
from pathlib import Path
from typing import Any

from grae3dmot.core.io.files import read_yaml
from grae3dmot.experiments.folders import INPUTS, OUTPUTS
from grae3dmot.experiments.params import Parameters
from grae3dmot.experiments.runs import git_tags


def pipeline_tags(parameters: Parameters, name: str) -> dict[str, str]:
    """Return the commit, and DVC's hashes of the labels, detections and further files."""
    data, lock = parameters.dataset(name), Path("dvc.lock")
    stage = (read_yaml(lock) if lock.exists() else {}).get("stages", {}).get(f"extract@{name}", {})
    hashes = {Path(dep["path"]): dep["md5"] for dep in stage.get("deps", ())}
    paths = data.root, data.detections, OUTPUTS / name / INPUTS / "extract"
    known = "+".join(hashes.get(path, "none") for path in paths)
    tags = {"dvc_data_hash": known, "data": data.description or name, **git_tags()}
    return tags | (
        {"dvc_experiment": os.environ["DVC_EXP_NAME"]} if "DVC_EXP_NAME" in os.environ else {}
    )


def run_settings(parameters: Parameters, name: str, *sections: str) -> dict[str, Any]:
    """Return these sections with the data set's, but for its scored split, which may change."""
    values = parameters.model_dump(include=set(sections))
    data = parameters.dataset(name).model_dump(mode="json", exclude={"description", "eval_split"})
    return values | {"data": data}
