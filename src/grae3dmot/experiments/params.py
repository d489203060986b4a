"""params.yaml, with a typed section per stage."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from ruamel.yaml import YAML

from grae3dmot.core.errors import listing
from grae3dmot.core.io.files import atomic, read_yaml
from grae3dmot.core.settings import Count, Natural, Settings, merge, parse
from grae3dmot.core.shipped import MODEL_NAMES
from grae3dmot.experiments.data_settings import DataParameters
from grae3dmot.experiments.folders import MODEL, OUTPUTS
from grae3dmot.experiments.sections import flatten, without_equal
from grae3dmot.formats import load_format
from grae3dmot.models.settings import ModelSettings
from grae3dmot.tracking.associators.baselines import BASELINES
from grae3dmot.tracking.models import SHIPPED, find_weights
from grae3dmot.tracking.settings import TrackerSettings, laid_over
from grae3dmot.tracking.settings_file import read_rules
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.training.data.cache import CacheSettings
from grae3dmot.training.presets import PRESETS, Preset
from grae3dmot.training.settings import ComputeSettings, TrainSettings

log = logging.getLogger(__name__)
TRAINING_SECTIONS = ("preset", "extract", "cache", "model", "train", "compute")


def _baseline(name: str) -> str:
    module, _, kind = name.partition(":")
    if name not in BASELINES and not all(map(str.isidentifier, [*module.split("."), kind])):
        raise ValueError(f"'{name}' is neither {listing(BASELINES)} nor a package.module:Class")
    return name


def _preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"unknown preset '{name}'; choose {listing(PRESETS)}")
    return name


def _built_in(name: str) -> str:
    if name not in (known := [*MODEL_NAMES, *BASELINES]):
        raise ValueError(f"'{name}' is none of {listing(known)}; give a file to grae stage judge")
    return name


Baseline = Annotated[str, AfterValidator(_baseline)]
PresetName = Annotated[str, AfterValidator(_preset)]


class TrackSettings(TrackerSettings):
    """The `track` section holds the model's rules, and the trackers that run beside it."""

    offline: bool = False  # every tracker runs in the offline mode, and so uses later frames
    # trackers that run beside the model, under their own rules
    baselines: list[Baseline] = ["greedy", "kalman"]
    # a settings file for the model, or one for each tracker: `{model: a.yaml, kalman: b.yaml}`
    settings: str | dict[str, str] = ""

    @property
    def files(self) -> dict[str, Path]:
        """Map each tracker that has a settings file to it."""
        given = {MODEL: self.settings} if isinstance(self.settings, str) else self.settings
        return {tracker: Path(file) for tracker, file in given.items() if file}


class RefinerSettings(Settings):
    """An entry of the `refiner` section trains the offline mode's refiner on one data set."""

    # The trackers that make its examples, in turn. DVC could not watch a file that is named here.
    models: Annotated[list[Annotated[str, AfterValidator(_built_in)]], Field(min_length=1)]


class EvaluateSettings(Settings):
    """The `evaluate` section chooses the evaluator, and what is logged with the scores."""

    official: bool = False  # score with the benchmark's own package
    clip: bool = True  # log a GIF of the first scene to each new run


class AblationSettings(Settings):
    """The `ablations` section holds what all studies share."""

    seeds: Annotated[list[Natural], Field(min_length=1)] = [0]  # every trained row runs with each
    resamples: Count = 1000  # of the bootstrap that gives the intervals
    output: Path = OUTPUTS / "tables"  # where a study's tables go


class Parameters(DataParameters):
    """This is all of params.yaml. `load` fills in what the file leaves out."""

    # `default`, `paper` or `3dmotformer`. It gives every key of `model`, `train` and `track` that
    # is left out or null
    preset: PresetName = "default"
    # the preset whose values the file spells out; `grae use` sets it
    listed_for: PresetName | None = None
    cache: CacheSettings = CacheSettings()
    model: ModelSettings
    train: TrainSettings
    compute: ComputeSettings = ComputeSettings()
    refiner: dict[str, RefinerSettings] = {}  # for the data sets that train one
    track: TrackSettings
    evaluate: EvaluateSettings = EvaluateSettings()
    ablations: AblationSettings = AblationSettings()

    @model_validator(mode="after")
    def _refiners_have_data(self) -> Self:
        if unknown := sorted(self.refiner.keys() - self.data.keys()):
            raise ValueError(f"refiner: there is no data set {listing(unknown)}")
        return self

    def rules_of(self, tracker: str) -> dict[str, Any]:
        """Return all of the model's rules, or the changes to a baseline's own."""
        if tracker == MODEL:
            return self.track.model_dump(include=set(TrackerSettings.model_fields))
        return read_rules(self.track.files[tracker]) if tracker in self.track.files else {}


def check(values: Mapping[str, Any], place: str) -> Parameters:
    """Validate the values over their preset's, without reading any file that they name."""
    preset = PRESETS.get(str(values.get("preset")), PRESETS["default"])
    return parse(Parameters, merge(_sections(preset), values), place)


def own_values(values: Mapping[str, Any], place: str, name: str | None) -> dict[str, Any]:
    """Drop the values that are only spelled out, and that the user has left as they were."""
    listed_for, own = values.get("listed_for"), dict(values)
    own.pop("listed_for", None)
    if listed_for is None:
        return own
    listed = check({"listed_for": listed_for, "data": values.get("data")}, place)
    return without_equal(own, _sections(PRESETS[listed_for], listed, name))


def defaults(given: Parameters, name: str | None) -> dict[str, Any]:
    """Return what `model`, `train` and `track` fall back on: the preset's, or `train.init`'s."""
    preset = PRESETS[given.preset]
    if given.train.init in SHIPPED or Path(given.train.init).is_file():
        preset = preset.continuing(Weights.load(find_weights(given.train.init)).card)
    return _sections(preset, given, name)


def resolve(values: Mapping[str, Any], place: str, name: str | None = None) -> Parameters:
    """Lay the user's own values over the defaults. The tracking rules need data set `name`."""
    own = own_values(values, place, name)
    given = check(own, place)
    base = defaults(given, name)
    if name is not None and MODEL in given.track.files:
        filed = laid_over(base["track"], read_rules(given.track.files[MODEL]))
        base["track"] = laid_over(filed, own["track"])
    return parse(Parameters, merge(base, own), place)


def _sections(
    preset: Preset, given: DataParameters | None = None, name: str | None = None
) -> dict[str, Any]:
    rules = preset.train.rollout.model_dump(include=set(TrackerSettings.model_fields))
    if given is not None and name is not None:
        rules |= load_format(given.dataset(name).format).rules
    return {"model": preset.model.model_dump(), "train": preset.train.model_dump(), "track": rules}


def load(path: Path, name: str | None = None) -> Parameters:
    """Read and resolve a file of parameters, and warn of each value in it that has given way."""
    values = read_yaml(path)
    parameters = resolve(values, str(path), name)
    used = flatten(parameters.model_dump())
    own = flatten(own_values(values, str(path), name))
    if replaced := [
        f"{key} is {used[key]}"
        for key, value in flatten(values).items()
        if key not in own and key != "listed_for" and value not in (None, used.get(key, value))
    ]:
        log.warning(
            "%s: the preset, train.init or track.settings replace values left unchanged: %s",
            path,
            ", ".join(replaced),
        )
    return parameters


def write_yaml(path: Path, values: Any) -> None:
    """Write atomically, with None as `null` and with any comments that `values` carries."""
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    with atomic(path) as scratch, scratch.open("wb") as file:  # UTF-8, whatever the locale
        yaml.dump(values, file)
