"""params.yaml, with a typed section per stage."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import atomic, read_text
from grae3dmot.core.settings import Count, Natural, Settings, merge, parse
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.datasets.settings import ReadSettings
from grae3dmot.datasets.source import Source
from grae3dmot.models.settings import ModelSettings
from grae3dmot.tracking.associators.baselines import BASELINES
from grae3dmot.tracking.models import SHIPPED, find_weights
from grae3dmot.tracking.settings import TrackerSettings
from grae3dmot.tracking.weights import Weights
from grae3dmot.training.cache import CacheSettings
from grae3dmot.training.presets import PRESETS, Preset
from grae3dmot.training.settings import ComputeSettings, TrainSettings

TRAINING_SECTIONS = ("preset", "extract", "cache", "model", "train", "compute")


def _baseline(name: str) -> str:
    module, _, kind = name.partition(":")
    if name not in BASELINES and not all(map(str.isidentifier, [*module.split("."), kind])):
        raise ValueError(f"'{name}' is neither {listing(BASELINES)} nor a package.module:Class")
    return name


# These end up in stages' commands and in paths.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
Baseline = Annotated[str, AfterValidator(_baseline)]
FormatName = Literal["nuscenes", "waymo", "kitti", "table"]


class DataFiles(Settings):
    """Where a data set's labels and detections are."""

    format: FormatName
    root: Path
    detections: Path  # holds a folder for each detector
    detectors: Annotated[list[Name], Field(min_length=1)]  # all train; the first is tracked
    poses: Path | None = None
    train_split: Name

    @property
    def paths(self) -> list[Path]:
        """All that must exist."""
        folders = (self.detections / detector for detector in self.detectors)
        return [self.root, *folders, *filter(None, [self.poses])]

    def source(self, split: str, detector: str | None, settings: ReadSettings) -> Source:
        if detector is None:
            return Source(self.root, split, settings=settings)
        folder = self.detections / detector
        paths = [
            folder / f"{split}{end}" if end else folder for end in PROFILES[self.format].suffixes
        ]
        if (path := next(filter(Path.exists, paths), None)) is None:
            raise GraeError(f"{paths[0]}: not found; it should hold {detector}'s boxes for {split}")
        return Source(self.root, split, path, None, self.poses, settings)


class FurtherFiles(DataFiles):
    """Another data set to train on."""

    name: Name
    extract: ReadSettings | None = None  # None: the parameters' own section


class FurtherSimulated(Settings):
    """Simulated scenes to train on."""

    name: Name
    format: Literal["simulated"]
    scenes: Count
    seed: Natural = 0


class DataSettings(DataFiles):
    description: str = ""  # printed with its scores
    eval_split: Name
    also_train_on: list[
        Annotated[FurtherFiles | FurtherSimulated, Field(discriminator="format")]
    ] = []

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [*self.detectors, *(item.name for item in self.also_train_on)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(
                f"each detector and item of also_train_on needs a name of its own: {listing(twice)}"
            )
        return self

    @property
    def all_files(self) -> list[DataFiles]:
        """Its own, and those of the other data sets that it trains on."""
        return [self, *(item for item in self.also_train_on if isinstance(item, FurtherFiles))]


class TrackSettings(TrackerSettings):
    baselines: list[Baseline] = ["greedy", "kalman"]


class EvaluateSettings(Settings):
    official: bool = False
    clip: bool = True  # log a GIF of the first scene


class AblationSettings(Settings):
    seeds: Annotated[list[Natural], Field(min_length=1)] = [0]
    resamples: Count = 1000


class Parameters(Settings):
    preset: Literal["default", "paper", "3dmotformer"] = "default"
    data: Annotated[dict[Name, DataSettings], Field(min_length=1)]
    extract: ReadSettings = ReadSettings()
    cache: CacheSettings = CacheSettings()
    model: ModelSettings
    train: TrainSettings
    compute: ComputeSettings = ComputeSettings()
    track: TrackSettings
    evaluate: EvaluateSettings = EvaluateSettings()
    ablations: AblationSettings = AblationSettings()

    def dataset(self, name: str) -> DataSettings:
        if name not in self.data:
            raise GraeError(
                f"the parameters have no data set '{name}'; they have {listing(self.data)}"
            )
        return self.data[name]

    @property
    def data_paths(self) -> list[Path]:
        """Every data set's folders, in which no output may replace anything."""
        return [p for data in self.data.values() for files in data.all_files for p in files.paths]

    @property
    def rules(self) -> dict[str, Any]:
        return self.track.model_dump(exclude={"baselines"})


def read_yaml(path: Path, kind: str = "safe") -> Any:
    try:
        values = YAML(typ=kind).load(read_text(path))
    except YAMLError as error:
        raise GraeError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise GraeError(f"{path}: must hold sections of 'key: value' lines")
    return values


def resolve(values: dict[str, Any], place: str, name: str | None = None) -> Parameters:
    """Fill each null in `model`, `train` and `track` from the preset and from data set `name`.

    Weights to fine-tune bring their own network and rules.
    """
    preset = PRESETS.get(str(values.get("preset")), PRESETS["default"])
    given = parse(Parameters, merge(_sections(preset), values), place)
    if given.train.init in SHIPPED or Path(given.train.init).is_file():
        preset = preset.continuing(Weights.load(find_weights(given.train.init)).card)
    base = _sections(preset)
    if name is not None:
        base["track"] |= PROFILES[given.dataset(name).format].rules
    return parse(Parameters, merge(base, values), place)


def _sections(preset: Preset) -> dict[str, Any]:
    rules = preset.train.rollout.model_dump(include=set(TrackerSettings.model_fields))
    return {"model": preset.model.model_dump(), "train": preset.train.model_dump(), "track": rules}


def load(path: Path, name: str | None = None) -> Parameters:
    return resolve(read_yaml(path), str(path), name)


def write_yaml(path: Path, values: Any) -> None:
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    with atomic(path) as scratch, scratch.open("wb") as file:  # UTF-8, whatever the locale
        yaml.dump(values, file)
