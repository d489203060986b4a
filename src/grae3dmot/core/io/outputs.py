"""The one rule for what a command may replace.

    output = claim(path, KIND, reads=[...], data_sets=[...], force=force)  # before the work
    with output.writing() as place:
        write(place)

Nothing that the command reads, or that lies in a data set, is ever replaced. An earlier output is
replaced without asking, and anything else only with `force`. A kind that people correct by hand
counts as an earlier output only while its receipt proves that it is unchanged.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import (
    atomic,
    atomic_folder,
    check_writable,
    is_stream,
    real_path,
    write_bytes,
)
from grae3dmot.core.io.fingerprints import sha256_of
from grae3dmot.core.io.receipts import Receipt, receipt_of

log = logging.getLogger(__name__)
# A data set's links are looked for near its top: its sensor folders hold millions of files.
_LINK_DEPTH, _LINKS_PER_FOLDER, _LINKS_IN_ALL = 4, 300, 20_000


@dataclass(frozen=True)
class FileKind:
    """A kind of file that a command writes."""

    name: str  # for messages, such as "a table of tracks"
    suffixes: tuple[str, ...]  # those allowed; "" allows none, and a pipe gets the first
    # Whether a command of ours wrote this file; may raise. None: only its receipt can tell.
    is_ours: Callable[[Path], bool] | None = None
    sidecar: "tuple[str, FileKind] | None" = None  # the ending and kind of a file written beside it


@dataclass(frozen=True)
class FolderKind:
    """A kind of folder that a command writes. Entries that are no part of it are left alone."""

    name: str
    is_part: Callable[[Path], bool]  # whether a new run replaces or removes this entry
    is_ours: Callable[[Path], bool] | None = None  # as for a `FileKind`, of each entry
    nested: str = ""  # a pattern for the files that its subfolders may hold, as "folder/file"


@dataclass(frozen=True)
class Output:
    """A place that `claim` has checked."""

    path: Path
    kind: FileKind | FolderKind
    reads: list[Path]
    data_sets: list[Path]
    force: bool
    receipt: Receipt = field(default_factory=Receipt)  # what it is made from
    home: Path | None = None  # the folder that keeps the receipt, if not the output's own

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield where to write: a file, through `atomic`, or an empty folder to fill."""
        kind = self.kind
        if isinstance(kind, FolderKind):
            with atomic_folder(self.path, lambda entry: not kind.is_part(entry)) as folder:
                yield folder
                # Only now are all names known, and files may have arrived in the meantime.
                self._check_folder(kind, {entry.name for entry in folder.iterdir()})
                for entry in () if kind.is_ours else sorted(folder.iterdir()):
                    self._sign(self.path / entry.name, entry)
        elif is_stream(self.path):
            # Writers go by the ending, and a sidecar has no place beside a pipe.
            with atomic(self.path) as scratch:
                yield (named := scratch.with_suffix(self.path.suffix or kind.suffixes[0]))
                named.rename(scratch)
        elif kind.is_ours:
            yield self.path
        else:
            with atomic(self.path) as scratch:
                yield scratch
                self._check_file(self.path, kind)  # it may have been edited in the meantime
                self._sign(self.path, scratch)
                if kind.sidecar is not None:
                    new, old = (Path(f"{path}{kind.sidecar[0]}") for path in (scratch, self.path))
                    if new.exists():
                        write_bytes(old, new.read_bytes())
                    else:
                        old.unlink(missing_ok=True)

    def _sign(self, path: Path, new: Path) -> None:
        """Write the receipt before `new` takes the place of `path`, so no output lacks one."""
        old = receipt_of(path)
        # The old file stays ours only if it was so, and came from the same input.
        stays = old and path.is_file() and old.input == self.receipt.input and old.proves(path)
        digests = [sha256_of(file) for file in ([new, path] if stays else [new])]
        try:
            replace(self.receipt, digests=digests).save(path, self.home)
        except (GraeError, OSError) as error:  # that is no reason to lose the work
            log.warning("%s: gets no receipt, so replacing it will take --force: %s", path, error)

    def _check_file(self, path: Path, kind: FileKind) -> None:
        target, suffix, stream = real_path(path), path.suffix.lower(), is_stream(path)
        if target.is_dir():
            raise GraeError(f"{path}: is a folder; name a file to write")
        if suffix not in kind.suffixes and (suffix or not stream):
            endings = " or ".join(filter(None, kind.suffixes))
            raise GraeError(f"{path}: {kind.name} needs a name that ends in {endings}")
        if target.is_file():
            self._check_protected(path)
        if stream:
            if not path.exists():
                raise GraeError(f"{path}: is not open")
            if target.is_block_device():
                raise GraeError(f"{path}: is a disk; name a file to write")
            if target.is_fifo():
                check_writable(path)
            return
        check_writable(path)
        if target.exists():
            self._check_ours(path, kind)
        if kind.sidecar is not None:
            self._check_file(Path(f"{path}{kind.sidecar[0]}"), kind.sidecar[1])

    def _check_folder(self, kind: FolderKind, arriving: set[str]) -> None:
        path = self.path
        if is_stream(path) or (path.exists() and not path.is_dir()):
            raise GraeError(f"{path}: is not a folder, which {kind.name} must be")
        present = sorted(path.iterdir()) if path.exists() else []
        # Even a new folder among the inputs could be taken for one of them the next time.
        self._check_protected(path, whole=False, data_sets=bool(present))
        check_writable(path)
        for entry in present:
            if entry.name.startswith(".grae-"):  # a scratch folder
                continue
            if not kind.is_part(entry) and entry.name not in arriving:
                continue
            self._check_protected(entry)
            inner = [file for file in entry.rglob("*") if file.is_file()] if entry.is_dir() else []
            names = (file.relative_to(path).as_posix() for file in inner)
            if others := [name for name in names if not re.fullmatch(kind.nested, name)]:
                raise GraeError(
                    f"{path}: holds files that are no part of {kind.name} ({listing(others, 3)}); "
                    "move them or choose another folder"
                )
            for place in (entry, *inner):
                check_writable(place)
            self._check_ours(entry, kind)

    def _check_protected(self, path: Path, whole: bool = True, data_sets: bool = True) -> None:
        """With `whole`, all of `path` is replaced, so nothing protected may lie in it either."""
        groups = [(self.reads, "is also an input", "an input")]
        if data_sets:
            groups.append((self.data_sets, "is part of the data set", "the data set"))
        # By identity and not by name, which sees through hard links, mounts and letter case.
        own, around = _identity(path), _identities_around(path)
        for places, cause, what in groups:
            for place in places:
                for part in self._linked[place] if own else (place,):
                    if _identity(part) in around:
                        found = cause if own == _identity(place) else f"lies in {what}, {place}"
                    elif whole and path.is_dir() and own in _identities_around(part):
                        found = f"holds {what}, {place}"
                    else:
                        continue
                    raise GraeError(f"{path}: {found}; choose another place for the output")

    @cached_property
    def _linked(self) -> dict[Path, list[Path]]:
        return {place: list(_with_links(place)) for place in (*self.reads, *self.data_sets)}

    def _check_ours(self, path: Path, kind: FileKind | FolderKind) -> None:
        if self.force or (path.is_file() and not path.stat().st_size):  # as mktemp leaves one
            return
        receipt = None if kind.is_ours or not path.exists() else receipt_of(path)
        with suppress(OSError, ValueError):  # it cannot be read as one of ours
            if kind.is_ours(path) if kind.is_ours else receipt and receipt.proves(path):
                return
        part = "part of " if isinstance(kind, FolderKind) else ""
        cause = f"exists, and is not {part}{kind.name} that grae wrote"
        if receipt:
            cause = "has been changed since grae wrote it"
        elif not kind.is_ours:
            cause += ", or its receipt is missing"
        raise GraeError(f"{path}: {cause}; choose another name, or give --force to replace it")


def claim(
    path: Path,
    kind: FileKind | FolderKind,
    *,
    reads: Iterable[Path | None] = (),
    data_sets: Iterable[Path | None] = (),
    force: bool = False,
) -> Output:
    """Check that `path` may be written, before the work starts.

    `reads` are the files and folders that the command reads, and `data_sets` their root folders.
    """
    if ".." in path.parts:  # "none/../x" names x, although nothing can open it so
        path = real_path(path) if path.name == ".." else real_path(path.parent) / path.name
    output = Output(path, kind, list(filter(None, reads)), list(filter(None, data_sets)), force)
    if isinstance(kind, FileKind):
        output._check_file(path, kind)
    else:
        output._check_folder(kind, set())
    return output


def head(path: Path, size: int = 4096) -> bytes:
    """Return the first `size` bytes of a file, by which most kinds can be told."""
    with path.open("rb") as file:
        return file.read(size)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _identities_around(path: Path) -> set[tuple[int, int]]:
    """Of `path` and the folders that hold it, both as it is spelled and where its links lead."""
    spellings = Path(os.path.normpath(path.absolute())), real_path(path)
    places = (place for spelling in spellings for place in (spelling, *spelling.parents))
    return set(filter(None, map(_identity, places)))


def _with_links(top: Path) -> Iterator[Path]:
    """`top`, and the links in it, since data sets are often put together from links."""
    yield top
    folders, left = [top], _LINKS_IN_ALL
    for _ in range(_LINK_DEPTH):
        entries: list[os.DirEntry[str]] = []
        for folder in folders:
            if os.path.isdir(folder) and os.access(folder, os.R_OK):  # noqa: PTH112
                with os.scandir(folder) as found:
                    entries += islice(found, min(_LINKS_PER_FOLDER, left - len(entries)))
        left -= len(entries)
        yield from (Path(entry) for entry in entries if entry.is_symlink())
        folders = [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
