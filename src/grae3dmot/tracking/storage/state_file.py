"""The file of a tracker's state: safetensors, with a header and a checksum of everything."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import load_arrays, load_header, save_arrays
from grae3dmot.core.io.outputs import FileKind, claim

FORMAT_VERSION = 1
_KIND = "tracker state"


class State(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def checksum(self) -> str:
        names = sorted(self.arrays)
        layout = [(name, self.arrays[name].dtype.name, self.arrays[name].shape) for name in names]
        digest = hashlib.sha256(json.dumps([self.header, layout], sort_keys=True).encode())
        for name in names:
            digest.update(self.arrays[name].tobytes())
        return digest.hexdigest()

    def save(self, path: Path, force: bool, reads: Iterable[Path] = ()) -> None:
        kind = FileKind(f"a {_KIND}", (path.suffix.lower(),), _is_state)
        header = self.header | {"checksum": self.checksum()}
        try:
            with claim(path, kind, reads=reads, force=force).writing() as place:
                save_arrays(place, _KIND, FORMAT_VERSION, self.arrays, header)
        except GraeError as error:
            raise GraeError(str(error).replace("give --force", "pass force=True")) from None

    @classmethod
    def load(cls, path: Path) -> "State":
        try:
            arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)
        except OSError as error:
            raise GraeError(f"{path}: cannot be read ({error})") from None
        outer = "kind", "format_version", "checksum"
        state = cls({key: value for key, value in header.items() if key not in outer}, arrays)
        if header.get("checksum") != state.checksum():
            raise GraeError(f"{path}: corrupt: its contents don't match its checksum")
        return state


def _is_state(path: Path) -> bool:
    return bool(load_header(path, _KIND, FORMAT_VERSION))
