"""The file of a tracker's state: safetensors, with a header and a checksum of everything."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import load_arrays, load_header, save_arrays
from grae3dmot.core.io.fingerprints import sha256
from grae3dmot.core.io.outputs import FileKind, claim
from grae3dmot.tracking.engine.state import CLASS_SLOTS, RANK, VALUE
from grae3dmot.tracking.storage.migration import untangled

FORMAT_VERSION = 2
OWN = "associator."  # starts the names of the associator's arrays
_KIND = "tracker state"


class SavedState(NamedTuple):
    """A tracker's state as plain values, and as arrays with names such as `tracks.centre`."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def checksum(self) -> str:
        """A digest of the header, and of each array's name, type, shape and values."""
        names = sorted(self.arrays)
        layout = [(name, self.arrays[name].dtype.name, self.arrays[name].shape) for name in names]
        start = json.dumps([self.header, layout], sort_keys=True).encode()
        return sha256([start, *(self.arrays[name].tobytes() for name in names)])

    def save(self, path: Path, force: bool, reads: Iterable[Path] = ()) -> None:
        """Write the file. It never replaces one that the tracker `reads`."""
        kind = FileKind(f"a {_KIND}", (path.suffix.lower(),), _is_state)
        header = self.header | {"checksum": self.checksum()}
        try:
            with claim(path, kind, reads=reads, force=force).writing() as place:
                save_arrays(place, _KIND, FORMAT_VERSION, self.arrays, header)
        except GraeError as error:
            raise GraeError(str(error).replace("give --force", "pass force=True")) from None

    @classmethod
    def load(cls, path: Path) -> "SavedState":
        """Read and check a file of any released format."""
        try:
            arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)
        except OSError as error:
            raise GraeError(f"{path}: cannot be read ({error})") from None
        outer = "kind", "format_version", "checksum"
        state = cls({key: value for key, value in header.items() if key not in outer}, arrays)
        if header.get("checksum") != state.checksum():
            raise GraeError(f"{path}: corrupt: its contents don't match its checksum")
        try:
            return _from_format_1(state) if header["format_version"] == 1 else state
        except (KeyError, IndexError, TypeError, AttributeError):
            raise GraeError(f"{path}: corrupt: its contents don't fit its format") from None


def _is_state(path: Path) -> bool:
    return bool(load_header(path, _KIND, FORMAT_VERSION))


# Names in format 1, and what they are now.
_HISTORY = "fast slow mean best mean_logit mean_turn mean_resize mean_velocity_error mean_overlap"
_PLACES = "anchor anchor_weight anchor_variance anchor_share flow flow_weight birthplace"
_TABLES = {"ledger": "histogram", "steadiness": "tracks.residuals", "jitter": "stream.jitter"}
_GRAE = {
    **{f"tracks.{name}": f"history.{name}" for name in f"{_HISTORY} {_PLACES}".split()},
    **{f"stream.{name}": f"traffic.{name}" for name in ("drift_mps", "births", "steady_s")},
    "tracks.mean_shade": "history.mean_crowding",
    "tracks.last.shade": "history.crowding.by_better",
    "tracks.last.echoes": "history.crowding.by_worse",
}


def _from_format_1(state: SavedState) -> SavedState:
    """Columns that have no place any more are ignored when the state is restored."""
    old, arrays = state.arrays, {}
    for name, array in old.items():
        table, _, column = name.partition(".")
        arrays[f"{_TABLES.get(table, table)}.{column}"] = array
    rules = state.header["rules"]
    arrays["stream.weakest_persistence"] = old["stream.weakest_worth"]
    arrays["tracks.recent_score"] = old["tracks.fast"][:, VALUE]
    arrays["tracks.mean_strength"] = old["tracks.mean"][:, RANK if rules["rank_scores"] else VALUE]
    arrays["histogram.believed"] = old["ledger.steady"]
    arrays["tracks.last_presence"] = old["tracks.presence"]
    for table, slots in (("tracks", ("class_id", "rival_class")), ("reports", ("class_id",))):
        arrays[f"{table}.class_ids"] = _slots(old[f"{table}.{name}"].clip(0) for name in slots)
    arrays["tracks.class_kinds"] = _slots([old["tracks.kind"], old["tracks.rival_kind"]])
    arrays["tracks.class_votes"] = _slots([old["tracks.votes"], old["tracks.rival_votes"]])
    arrays["reports.class_votes"] = _slots([np.ones_like(old["reports.score"])])
    if state.header["model"].startswith("the weights"):
        arrays |= {OWN + new: old[name] for name, new in _GRAE.items()}
    return SavedState(state.header | {"rules": untangled(rules)}, arrays)


def _slots(columns: Iterable[np.ndarray]) -> np.ndarray:
    filled = np.column_stack(list(columns))
    return np.pad(filled, [(0, 0), (0, CLASS_SLOTS - filled.shape[1])])
