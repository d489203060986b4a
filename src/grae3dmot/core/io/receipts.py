"""The store of finished work: a receipt for each file, which says what was written and from what.

A file's receipt lies in `.grae/done` of a folder that holds the file, so the two move together.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_json, real_path, to_json, write_text
from grae3dmot.core.io.fingerprints import content_of, fingerprint, sha256_of

STORE = ".grae"
PROVENANCE = ".provenance.json"  # the ending of the file that may lie beside a file of tracks


@dataclass(frozen=True)
class Receipt:
    """What is known of a file that grae wrote. A field is empty where that is not known."""

    # Those of the file and of the one that it replaced, since a run may die between the two.
    digests: list[str] = field(default_factory=list)
    input: str = ""  # the path of the detections, from the file's folder
    input_content: str = ""  # a fingerprint of them
    settings: str = ""  # a fingerprint of the model, the rules, the reading options and our code
    # The rest is there once the work is complete and need not be repeated.
    made_from: str = ""  # a fingerprint of the input and of every setting
    written: str = ""  # the file's `written_fingerprint`
    counts: dict[str, Any] = field(default_factory=dict)

    def proves(self, path: Path) -> bool:
        """Say whether the file is still just what grae wrote."""
        return sha256_of(path) in self.digests or self.written == written_fingerprint(path)

    def save(self, path: Path, home: Path | None = None) -> None:
        """Make this the receipt of `path`. Its first one goes to `home`, or else beside it."""
        place = _place(path, home := home_of(path, home))
        for folder in (home / STORE, place.parent):
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                with suppress(PermissionError):  # some file systems have no permissions
                    shutil.copymode(home, folder)  # whoever shares the folder shares its store
        write_text(place, to_json(self))


def receipt_of(path: Path) -> Receipt | None:
    """Return the receipt for this name, whether or not the file has changed since."""
    with suppress(OSError, GraeError):  # a damaged one proves nothing
        return read_json(_place(path, home_of(path)), Receipt)
    return None


def finished(path: Path, made_from: str) -> Receipt | None:
    """Return the file's receipt if it was made from just this and has not been touched since."""
    receipt = receipt_of(path)
    if receipt and receipt.made_from == made_from and receipt.written == written_fingerprint(path):
        return receipt
    return None


def written_fingerprint(path: Path) -> str:
    """Return a fingerprint of the file together with its provenance file."""
    return fingerprint([content_of(path), content_of(Path(f"{path}{PROVENANCE}"))])


def home_of(path: Path, new: Path | None = None) -> Path:
    """Return the nearest folder with a receipt for `path`, or else `new`, or else its own."""
    folders = real_path(path).parents
    homes = (home for home in folders if os.path.isfile(_place(path, home)))  # noqa: PTH113
    return next(homes, real_path(new) if new and real_path(new) in folders else folders[0])


def _place(path: Path, home: Path) -> Path:
    name = real_path(path).relative_to(home).as_posix()
    return home / STORE / "done" / f"{fingerprint(name)[:32]}.json"
