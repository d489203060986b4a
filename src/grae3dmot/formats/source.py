"""Where a format finds its input, and what it records of the tracks that it writes."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import check_version, read_json, to_json, write_text
from grae3dmot.core.io.outputs import FileKind
from grae3dmot.core.io.receipts import PROVENANCE
from grae3dmot.core.scene import Scene
from grae3dmot.formats.settings import ReadSettings

TRACKS_FORMAT_VERSION = 1
REFINE_ADVICE = "to refine tracks, give --offline"


@dataclass(frozen=True)
class Source:
    """Where a split's files are, and how to read them."""

    root: Path | None = None
    split: str | None = None
    detections: Path | None = None
    labels: Path | None = None
    poses: Path | None = None
    settings: ReadSettings = field(default_factory=ReadSettings)
    may_be_tracks: bool = False  # the detections may be a tracker's, and then keep their ids
    corrections: tuple[Path, ...] = ()  # of the detections' offline tracks, the latest last
    scenes: Sequence[Scene] = ()  # that a file is read onto, for one that lacks times or poses
    stand_in: str | None = None  # the detections' format, if their looks are not to decide

    def root_and_split(self, dataset: str) -> tuple[Path, str]:
        """Return both, or refuse in the name of the `dataset` that needs them."""
        if self.root is None or self.split is None:
            raise GraeError(f"{dataset} needs --root and --split")
        if not self.root.is_dir():
            raise GraeError(f"{self.root}: no such folder")
        return self.root, self.split

    def probabilities(self, scores: np.ndarray, usual_scale: str = "probability") -> np.ndarray:
        """Bring (N,) scores into [0, 1] from the stated scale, or else the format's own."""
        scale = self.settings.score_scale or usual_scale
        if scale == "logit":
            finite = np.where(np.isfinite(scores), scores, np.nan)
            return 1 / (1 + np.exp(-finite.clip(-700)))  # exp overflows beyond that
        return scores / 100 if scale == "percent" else scores


class Provenance(msgspec.Struct):
    """What made a track file."""

    format_version: int = TRACKS_FORMAT_VERSION  # of this record
    model: str = ""  # the tracker's name
    offline: bool | UnsetType = UNSET  # the tracks have used later frames
    lag_s: float | UnsetType = UNSET  # but only those up to this many seconds later
    trained_on: list[str] = []  # keys of the file's scenes that the weights were trained on

    @property
    def look_ahead_s(self) -> float:
        """How far ahead the tracks have used frames: 0 online, and infinite offline."""
        return self.lag_s or (math.inf if self.offline else 0.0)

    def save_beside(self, path: Path) -> None:
        """Write it beside tracks that have no room for it. Online ones of new data need none."""
        if self.trained_on or self.offline:
            write_text(_beside(path), to_json(self))
        else:
            _beside(path).unlink(missing_ok=True)

    @classmethod
    def load_beside(cls, path: Path) -> "Provenance":
        """Read what `save_beside` wrote for the tracks at `path`; without it, the defaults."""
        if not _beside(path).exists():
            return cls()
        provenance = read_json(_beside(path), cls)
        check_version(_beside(path), provenance.format_version, TRACKS_FORMAT_VERSION)
        return provenance


def _beside(path: Path) -> Path:
    return path / "provenance.json" if path.is_dir() else Path(f"{path}.provenance.json")


def _is_provenance(path: Path) -> bool:
    if path.stat().st_size > 2**24:
        return False
    record = json.loads(path.read_bytes())
    known = set(Provenance.__struct_fields__)
    return isinstance(record, dict) and {"format_version", "trained_on"} <= set(record) <= known


SIDECAR = PROVENANCE, FileKind("a provenance file", (".json",), _is_provenance)
