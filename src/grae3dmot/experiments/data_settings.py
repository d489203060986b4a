"""The sections of params.yaml that say where the data is: all that the extract stage reads."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.settings import Count, Natural, Settings, parse
from grae3dmot.core.terms import Terms
from grae3dmot.formats import checked_name, load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source

# It ends up in stages' commands and in paths.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
FormatName = Annotated[str, AfterValidator(checked_name)]


class DataFiles(Settings):
    """Where a data set's labels and detections are."""

    format: FormatName  # nuscenes, waymo, kitti, table, or your own as package.module:Class
    root: Path  # its labels, as `--root` takes them
    detections: Path  # holds a folder for each detector
    # the detectors' folders. All of them train, and the first is tracked
    detectors: Annotated[list[Name], Field(min_length=1)]
    poses: Path | None = None  # as `--poses` takes them
    train_split: Name  # the split to train on
    terms: Terms | None = None  # of its licence; if unset, told from its format and scenes

    @property
    def paths(self) -> list[Path]:
        """These files and folders must exist."""
        folders = (self.detections / detector for detector in self.detectors)
        return [self.root, *folders, *filter(None, [self.poses])]

    def source(self, split: str, detector: str | None, settings: ReadSettings) -> Source:
        """Locate a split's labels, with the boxes of `detector` unless that is None."""
        if detector is None:
            return Source(self.root, split, settings=settings)
        folder = self.detections / detector
        paths = [
            folder / f"{split}{end}" if end else folder for end in load_format(self.format).suffixes
        ]
        if (path := next(filter(Path.exists, paths), None)) is None:
            raise GraeError(f"{paths[0]}: not found; it should hold {detector}'s boxes for {split}")
        return Source(self.root, split, path, None, self.poses, settings)


class FurtherFiles(DataFiles):
    """Another data set to train on."""

    name: Name  # in `train.shares`, a detector of it is NAME/DETECTOR
    extract: ReadSettings | None = None  # None: the parameters' own section
    label_heights: bool = True  # False if the labels' z and height are made up


class FurtherSimulated(Settings):
    """Simulated scenes to train on."""

    name: Name  # what `train.shares` calls them
    format: Literal["simulated"]  # tells them from files
    # `drives` are harder, and each has a detector of its own
    kind: Literal["practice", "drives"] = "practice"
    scenes: Count  # how many to simulate
    seed: Natural = 0  # the same one gives the same scenes


_Files = Annotated[FurtherFiles, Tag("files")]
_Simulated = Annotated[FurtherSimulated, Tag("simulated")]


def _kind_of_further(item: object) -> str:
    name = item.get("format") if isinstance(item, dict) else getattr(item, "format", None)
    return "simulated" if name == "simulated" else "files"


class DataSettings(DataFiles):
    """One entry of the `data` section says what to train on, and which split to score."""

    description: str = ""  # printed with its scores
    eval_split: Name  # the split to track and score
    # further data sets or simulated scenes, which only train
    also_train_on: list[Annotated[_Files | _Simulated, Discriminator(_kind_of_further)]] = []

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
        """These are its own files, and those of the other data sets that it trains on."""
        return [self, *(item for item in self.also_train_on if isinstance(item, FurtherFiles))]


class DataParameters(Settings):
    """The `data` and `extract` sections are all that is needed to read the data sets."""

    # the data sets, by names of yours
    data: Annotated[dict[Name, DataSettings], Field(min_length=1)]
    extract: ReadSettings = ReadSettings()  # how their files are read

    def dataset(self, name: str) -> DataSettings:
        """Look up a key of the `data` section, and refuse an unknown one."""
        if name not in self.data:
            raise GraeError(
                f"the parameters have no data set '{name}'; they have {listing(self.data)}"
            )
        return self.data[name]

    @property
    def data_paths(self) -> list[Path]:
        """No output may replace anything in these folders of the data sets."""
        return [p for data in self.data.values() for files in data.all_files for p in files.paths]


def load_data(path: Path) -> DataParameters:
    """Read params.yaml, without checking the sections of later stages."""
    values = {k: v for k, v in read_yaml(path).items() if k in DataParameters.model_fields}
    return parse(DataParameters, values, str(path))
