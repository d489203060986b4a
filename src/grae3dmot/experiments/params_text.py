"""Writing params.yaml with the values that are changed most spelled out, for DVC to compare."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from grae3dmot.experiments.params import resolve
from grae3dmot.experiments.sections import flatten

# `dvc exp run -S` changes only keys that the file has, and dvc.yaml names some of them.
_LAYOUT = """\
# The pipeline's settings. docs/reference/settings.md explains them, and those that can be added.
preset:  # default, paper or 3dmotformer
listed_for:  # the preset whose values are spelled out below

# A key for each data set that `dvc repro` runs. `grae use` switches to others.
data: {}

extract:
  class_map:  # your name: ours

cache:
  min_score:
  nms_iou:

model:
  width:  # C
  edge:  # g_i, f_i, f_j-f_i or g_j-g_i
  spatial_radius:  # d_S in metres; .inf for no limit
  track_feature:

train:
  init:  # weights to fine-tune
  seed:
  epochs:
  steps_per_epoch:
  learning_rate:
  validation_folds:

compute:
  device:
  precision:
  devices:
  nodes:
  threads:
  segment_ops:  # torch, or torch_scatter after `make scatter`

track:
  settings:  # a file from `grae tune`
  baselines:  # greedy, kalman, or your own associator as package.module:Class
  max_track_age:  # λ, in frames; 0 leaves it to max_track_age_s
  min_output_score:
  class_min_output_score:  # in place of it, as in {pedestrian: 0.3}

evaluate:
  official:  # true runs the benchmark's own package
  clip:

ablations:
  output:  # where the tables go
  seeds:
  resamples:
"""


def spelled_out(own: Mapping[str, Any], place: str) -> CommentedMap:
    """Put `own` in the usual layout. A usual key is left out if the data sets differ in it."""
    parameters = resolve(own, place)
    resolved = [flatten(resolve(own, place, name).model_dump()) for name in parameters.data]
    values = YAML().load(_LAYOUT)
    for key, _ in flatten(values).items():
        section, _, name = key.rpartition(".")
        if not section:
            values[key] = parameters.preset
        elif all(other[key] == resolved[0][key] for other in resolved):
            values[section][name] = _styled(resolved[0][key])
        else:
            del values[section][name]
    values["ablations"]["output"] = parameters.ablations.output.as_posix()
    values["data"] = CommentedMap()
    update(values, own)
    return values


def update(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Change `values` in place, so that the file's comments stay. A null changes nothing."""
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(values.get(key), dict):
            update(values[key], value)
        elif value is not None:
            values[key] = _styled(value)


def _styled(value: Any) -> Any:
    """Lists of words stay on one line."""
    if isinstance(value, Mapping):
        return {key: _styled(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = CommentedSeq(map(_styled, value))
    if not any(isinstance(item, Mapping) for item in value):
        items.fa.set_flow_style()
    return items
