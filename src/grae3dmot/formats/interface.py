"""All that the commands and the pipeline know of a format."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.outputs import FileKind, FolderKind
from grae3dmot.core.scene import Role, Scene
from grae3dmot.core.shipped import or_open
from grae3dmot.core.terms import Terms
from grae3dmot.formats.conversion import role_by_boxes
from grae3dmot.formats.source import SIDECAR, Provenance, Source

Results = Iterable[tuple[Scene, Boxes]]  # each scene with its tracks
Adopter = Callable[[Scene, Boxes], tuple[Scene, Boxes]]
SPLIT_OPTIONS = {"root", "split"}
BOX_OPTIONS = {"class_map", "check_units"}


class Contents(NamedTuple):
    """A file's boxes as they stand, what they are, and what made them."""

    role: Role
    results: Results
    provenance: Provenance  # its `trained_on` holds keys of these scenes


def lazily(function: str, check: Callable[[], None] = lambda: None) -> Any:
    """Make a method of a `module:function` in `formats`, which its first call imports.

    So a run imports only the readers that it uses. `check` may first ask for their libraries.
    """

    def method(_: "Format", *arguments: Any) -> Any:
        check()
        return pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)

    return method


@dataclass(frozen=True)
class Format(ABC):
    """A way to store detections, labels and tracks. A subclass needs `suffixes` and three methods.

    The boxes that it takes and gives are in the world frame, in metres, seconds and radians.
    """

    name: str  # as `--dataset` spells it

    suffixes: ClassVar[tuple[str, ...]]  # endings; the first is written, and "" is a folder's
    only_read: ClassVar[tuple[str, ...]] = ()  # those among them that tracks cannot have
    model: ClassVar[str] = or_open("default")  # the shipped weights that suit it
    rules: ClassVar[dict[str, Any]] = {}  # tracking rules, over those of any tracker
    benchmark: ClassVar[Any] = "table"  # a `Benchmark`, or a built-in one's name
    terms: ClassVar[Terms | None] = "unknown"  # of its data; None if the scenes' keys tell
    # The options that it heeds for a file in each role, or as the "output" of another format's
    # boxes. Any other is refused.
    heeds: ClassVar[Mapping[str, set[str]]] = {"labels": {"labels"}}
    instead: ClassVar[Mapping[str, str]] = {}  # what to do in place of a refused option
    needs_root: ClassVar[bool] = False  # it is read as one data set, and never drive by drive
    yields_to_root: ClassVar[bool] = False  # beside --root, its looks are a data set's file's
    # Such files are searched for in folders, and scored against each other, also many at once.
    is_tabular: ClassVar[bool] = False
    is_one_scene: ClassVar[bool] = False  # in each file, so workers have nothing to share
    no_room: ClassVar[str] = ""  # why `written_rows` omits some
    # What `write_tracks` takes. `scene.meta["role"]` says which, unless they are new tracks.
    roles: ClassVar[tuple[Role, ...]] = "tracks", "labels"
    lacks: ClassVar[Set[str]] = frozenset()  # the `conversion.PARTS` that it has no room for

    @abstractmethod
    def read_scenes(self, source: Source, labelled: bool) -> Iterator[Scene]:
        """Yield scenes with the source's detections, if it has any, and with labels if asked."""

    @abstractmethod
    def write_tracks(self, path: Path, results: Results, provenance: Provenance) -> None:
        """Write each scene's tracks. `provenance` is complete once `results` is exhausted."""

    @abstractmethod
    def read_tracks(
        self, path: Path, scenes: list[Scene], source: Source
    ) -> tuple[list[Boxes], Provenance]:
        """Return the file's tracks for each of the labelled `scenes`, and what made them."""

    def read_boxes(self, path: Path, source: Source) -> Contents:
        """Read a file that needs no labels, be it of detections, tracks or labels.

        Unlike the boxes for tracking, these keep their predictions, their ids and all classes.
        """
        scenes = list(self.read_scenes(replace(source, detections=path, may_be_tracks=True), False))
        role = role_by_boxes([scene.detections for scene in scenes])
        return Contents(role, [(s, s.detections) for s in scenes], Provenance.load_beside(path))

    def adopter(self, source: Source) -> Adopter:
        """Return the function that readies a scene of any format for `write_tracks`.

        It gives the boxes this format's classes and frames, from `source` if need be, or refuses.
        """
        return lambda scene, boxes: (scene, boxes)

    @property
    def keeps_columns(self) -> bool:
        """Whether it has room for a table's other columns."""
        return False

    @property
    def scored_as(self) -> "Format":
        """The format that reads its tracks and their labels for a score or a picture."""
        return self

    @property
    def written_suffixes(self) -> tuple[str, ...]:
        """The endings that a file of tracks may have."""
        return tuple(suffix for suffix in self.suffixes if suffix not in self.only_read)

    def holds(self, path: Path) -> bool:
        """Say whether `path`, which need not exist, has the looks of one input in this format."""
        return not path.is_dir() and (path.suffix.lower() or None) in self.suffixes

    def is_stray(self, path: Path, columns: Mapping[str, str]) -> bool:
        """Say whether a file that was found in a folder shares only its ending with the format."""
        return False

    def overridden(self, given: Collection[str], roles: list[str]) -> tuple[set[str], str]:
        """Return the options that the `given` ones displace, and why. The main role is first."""
        poses = {"poses"} if roles[0] == "tracks" else set()
        return SPLIT_OPTIONS | poses if "labels" in given else set(), "beside --labels"

    def data_sets(self, source: Source) -> list[Path | None]:
        """List the folders of the source's data set, in which no output may replace anything."""
        return [source.root]

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Describe its tracks at `path`, for the rule on what an output may replace."""
        return FileKind(
            f"a file of {self.name} tracks", (*self.written_suffixes, ""), sidecar=SIDECAR
        )

    def written_rows(self, scene: Scene, tracks: Boxes) -> Boxes:
        """Return the rows that `write_tracks` has a place for."""
        return tracks

    def streamer(self, output: Path) -> Callable[..., None] | None:
        """Return a function that tracks into `output` a frame at a time, if the format has one."""
        return None

    def read_detected(
        self, source: Source, labelled: list[Scene], scored: list[Scene]
    ) -> list[Scene]:
        """Read the detections behind the `scored` scenes, in the classes of the `labelled` ones."""
        return list(self.read_scenes(source, True))
