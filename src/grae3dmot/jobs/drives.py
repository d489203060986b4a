"""The drives that folders and patterns stand for, and those among them that fail."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, interruptible, listing
from grae3dmot.core.io.files import real_path
from grae3dmot.core.io.receipts import home_of, receipt_of
from grae3dmot.formats import format_at, format_of, load_format
from grae3dmot.formats.interface import Format
from grae3dmot.jobs.workers.interface import Unusable
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)

_NO_DRIVE = re.compile(r"\..*|~\$.*|(readme|licen[cs]e)\.txt|.*\.provenance\.json", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


@dataclass
class Drives:
    """The input files of one run, all of one format."""

    format: Format
    paths: dict[Path, Path]  # by their names below the folder that holds them all


def are_many(given: Sequence[Path], dataset: str | None, has_root: bool) -> bool:
    """Say whether the arguments stand for any number of files, and not for one input."""
    first, *others = given
    if others or _is_pattern(first):
        return True
    return _is_folder(first) and not has_root and not (dataset and load_format(dataset).needs_root)


def is_for_folder(
    given: Sequence[Path], output: str | os.PathLike[str], dataset: str | None, has_root: bool
) -> bool:
    """Say whether each of the given drives gets an output of its own in the folder `output`."""
    # The shell may have expanded a pattern into a single file, and then only the slash tells.
    has_slash = str(output).endswith(("/", os.sep)) and given[0].is_file() and not has_root
    if (many := are_many(given, dataset, has_root)) and has_root:
        raise GraeError("--root, --split and --poses describe one data set; give one input")
    return has_slash or many


def are_scored_as_many(
    tracks: Sequence[Path], labels: Path | None, dataset: str | None, has_root: bool
) -> bool:
    """Say whether each table of tracks has its own labels. Many tracks without are refused."""
    # Waymo's labels may be a folder too.
    found = load_format(dataset) if dataset else format_at(tracks[0])
    are_tables = found is None or found.is_tabular
    if labels and are_tables and are_many([labels], None, has_root):
        return True
    if are_many(tracks, dataset, has_root):
        raise GraeError(
            f"{listing(tracks, 3)}: many tables need a folder of tables as --labels, "
            "and KITTI's results need --root and --split"
        )
    return False


def formats_of(given: Sequence[Path], dataset: str | None, has_root: bool) -> list[Format]:
    """List the formats of the files that the arguments stand for, as far as their names tell."""
    with suppress(GraeError, OSError):  # whatever reads them says what is wrong
        if dataset is not None and not (named := load_format(dataset)).is_tabular:
            return [named]
        search = _Search(given, dataset, {}, None)
        for argument in given:
            if not are_many([argument], dataset, has_root):
                own = format_at(argument, has_root)  # a table's reader takes a bag too
                is_other = own is not None and own.scored_as != own
                search.found[argument] = format_of(
                    argument, None if is_other else dataset, has_root
                )
                continue
            for match in _matches(argument):
                search.add(match, is_named=True)
        return search.formats()
    return []


def find_drives(
    given: Sequence[Path],
    dataset: str | None,
    columns: Mapping[str, str],
    output: Path | None = None,
) -> Drives:
    """Search the given files, folders and patterns for drives.

    `columns` are those of --column. With an `output`, no earlier output counts as a drive.
    """
    if dataset is not None and load_format(dataset).needs_root:
        raise GraeError(f"{dataset} is read as one data set; give one file or folder")
    search, homes = _Search(given, dataset, columns, output), []
    for argument in given:
        known = len(search.found)
        home = argument if _is_folder(argument) else argument.parent
        if _is_pattern(argument):
            home = Path(*takewhile(lambda part: not _WILDCARD.search(part), argument.parts))
        for match in _matches(argument):
            search.add(match, is_named=True)
        homes += [_plain(home)] * (len(search.found) > known)
    if search.outputs:
        log.info("left out, since they are an earlier run's tracks: %s", listing(search.outputs))
    kinds = search.formats()
    if not kinds:
        raise GraeError(
            f"{listing(given, 3)}: found no table or bag there. KITTI's files need --root and "
            "--split, and Waymo's need --dataset waymo"
        )
    if len(kinds) > 1:
        raise GraeError(
            f"{listing(given, 3)}: has files of {listing(k.name for k in kinds)}; give --dataset"
        )
    top = os.path.commonpath(homes)
    paths = {_plain(path).relative_to(top): path for path in search.found}
    for path in filter(lambda path: _plain(path).is_relative_to(top), search.strays):
        if output and (output / (name := _plain(path).relative_to(top))).exists():
            paths[name] = path  # it was a table once, so it has gone bad
    if strays := sorted(set(search.strays) - set(paths.values())):
        log.warning("left out, since they have no table's header: %s", listing(strays))
    return Drives(kinds[0], paths)


class _Search:
    def __init__(
        self,
        given: Sequence[Path],
        dataset: str | None,
        columns: Mapping[str, str],
        output: Path | None,
    ) -> None:
        self._given, self._columns = list(given), columns
        self._dataset = None if dataset is None else load_format(dataset)
        self._output = output and real_path(output)
        self.found: dict[Path, Format] = {}
        self.strays: list[Path] = []
        self.outputs: list[Path] = []  # of runs into other folders

    def formats(self) -> list[Format]:
        return sorted(set(self.found.values()), key=lambda one: one.name)

    def add(self, path: Path, is_named: bool = False, above: tuple[Path, ...] = ()) -> None:
        if _NO_DRIVE.fullmatch(path.name) and not (is_named and path.is_dir()):
            return
        if not _is_folder(path):
            if (kind := self._format(path, is_named)) and not self._is_output(path):
                self.found[path] = kind
        elif not any(folder.is_relative_to(real_path(path)) for folder in above):  # a loop of links
            for entry in sorted(path.iterdir()):
                self.add(entry, above=(*above, real_path(path)))

    def _is_output(self, path: Path) -> bool:
        """Say whether it is an output in this run's folder, or in that of another run of many."""
        if self._output is None or not (receipt := receipt_of(path)):
            return False
        if real_path(path).is_relative_to(self._output):
            return True
        are_asked_for = all(real_path(one).is_relative_to(home_of(path)) for one in self._given)
        if are_asked_for or not (receipt.input_content or receipt.made_from):
            return False
        self.outputs.append(path)
        return True

    def _format(self, path: Path, is_named: bool) -> Format | None:
        given = self._dataset
        found = given if given and given.holds(path) else format_at(path)
        if given is None and not (found and found.is_tabular):  # a .bin or .json may be anything
            return None
        if given not in (None, found):
            return given if is_named and not found else None
        if found and found.is_stray(path, self._columns):
            self.strays.append(path)
            return None
        return found


def _matches(argument: Path) -> list[Path]:
    if _is_pattern(argument):
        if not (matches := sorted(glob.glob(str(argument), recursive=True))):  # noqa: PTH207
            raise GraeError(f"{argument}: no file matches this pattern")
        return list(map(Path, matches))
    if not os.path.lexists(argument):
        raise GraeError(f"{argument}: no such file or folder")
    return [argument]


def _is_folder(path: Path) -> bool:
    """A folder that is one input, as a bag's is, counts as a file."""
    return path.is_dir() and not format_at(path)


def _is_pattern(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _plain(path: Path) -> Path:
    """Absolute, and without `..`. Links stay, since outputs are named as the user sees them."""
    return Path(os.path.normpath(path.absolute()))


class FilesFailed(GraeError):
    """Some of many files `failed`. The `result` is that of the others, or None without any."""

    def __init__(self, message: str, failed: Sequence[Path] = (), result: Any = None) -> None:
        super().__init__(message)
        self.failed, self.result = list(failed), result


class Failures(list[Path]):
    """The files that failed so far. Each is reported when it is added."""

    @contextmanager
    def of(self, path: Path) -> Iterator[None]:
        """Report an error of the block as this file's, and carry on."""
        try:
            with interruptible():
                yield
        except Unusable:
            raise
        except (GraeError, OSError) as error:
            self.add(path, str(error))
        except Exception as error:
            self.add(path, f"{type(error).__name__}: {error}")

    def add(self, path: Path, cause: str) -> None:
        """Log the cause under the file's name, and remember the file."""
        named = cause.startswith((f"{path}:", f"{path.absolute()}:"))
        log.error("error: %s", cause if named else f"{path}: {cause}", extra=EVERY_TIME)
        self.append(path)

    def stop_if_any(self, what: str, result: Any = None) -> None:
        """Raise an error that lists the files after the words `what`, if there are any."""
        if self:
            raise FilesFailed(f"{what} {listing(sorted(self))}", sorted(self), result)
