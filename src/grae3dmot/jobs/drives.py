"""Finding the files that folders and patterns stand for. Each holds a drive, or several."""

import glob
import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import real_path
from grae3dmot.core.io.outputs import head
from grae3dmot.core.io.receipts import home_of, receipt_of
from grae3dmot.formats.profiles import PROFILES, dataset_of, is_bag, scored_as

log = logging.getLogger(__name__)
_NEED_ROOT = ("nuscenes", "kitti")
_ONLY_IF_NAMED = (*_NEED_ROOT, "waymo")  # a .bin or .pkl in a folder may be anything
_NO_DRIVE = re.compile(r"\..*|~\$.*|(readme|licen[cs]e)\.txt|.*\.provenance\.json", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


@dataclass
class Drives:
    """The input files of one run, all of one format."""

    dataset: str
    paths: dict[Path, Path]  # by their names below the folder that holds them all


def are_many(given: Sequence[Path], dataset: str | None, has_root: bool) -> bool:
    """Say whether the arguments stand for any number of files, and not for one input."""
    first, *others = given
    if others or _is_pattern(first):
        return True
    return _is_folder(first) and not has_root and dataset not in _NEED_ROOT


def are_scored_as_many(
    tracks: Sequence[Path], labels: Path | None, dataset: str | None, has_root: bool
) -> bool:
    """Say whether each table of tracks has its own labels. Many tracks without are refused."""
    # Waymo's labels may be a folder too.
    are_tables = scored_as(dataset or "table") == "table" and tracks[0].suffix != ".bin"
    if labels and are_tables and are_many([labels], None, has_root):
        return True
    if are_many(tracks, dataset, has_root):
        raise GraeError(
            f"{listing(tracks, 3)}: many tables need a folder of tables as --labels, "
            "and KITTI's results need --root and --split"
        )
    return False


def formats_of(given: Sequence[Path], dataset: str | None, has_root: bool) -> list[str]:
    """List the formats of the files that the arguments stand for, as far as their names tell."""
    with suppress(GraeError, OSError):  # whatever reads them says what is wrong
        if dataset is not None and scored_as(dataset) != "table":
            return [dataset_of(Path(), dataset)]
        search = _Search(given, dataset, {}, None)
        for argument in given:
            if not are_many([argument], dataset, has_root):
                search.found[argument] = dataset_of(argument, None if is_bag(argument) else dataset)
                continue
            for match in _matches(argument):
                search.add(match, is_named=True)
        return sorted(set(search.found.values()))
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
    if dataset is not None and dataset_of(Path(), dataset) in _NEED_ROOT:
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
    kinds = sorted(set(search.found.values()))
    if not kinds:
        raise GraeError(
            f"{listing(given, 3)}: found no table or bag there. KITTI's files need --root and "
            "--split, and Waymo's need --dataset waymo"
        )
    if len(kinds) > 1:
        raise GraeError(f"{listing(given, 3)}: has files of {listing(kinds)}; give --dataset")
    top = os.path.commonpath(homes)
    paths = {_plain(path).relative_to(top): path for path in search.found}
    for path in filter(lambda path: _plain(path).is_relative_to(top), search.texts):
        if output and (output / (name := _plain(path).relative_to(top))).exists():
            paths[name] = path  # it was a table once, so it has gone bad
    if texts := sorted(set(search.texts) - set(paths.values())):
        log.warning("left out, since they have no table's header: %s", listing(texts))
    return Drives(kinds[0], paths)


class _Search:
    def __init__(
        self,
        given: Sequence[Path],
        dataset: str | None,
        columns: Mapping[str, str],
        output: Path | None,
    ) -> None:
        self._given, self._dataset, self._columns = list(given), dataset, columns
        self._output = output and real_path(output)
        self.found: dict[Path, str] = {}  # with their formats
        self.texts: list[Path] = []
        self.outputs: list[Path] = []  # of runs into other folders

    def add(self, path: Path, is_named: bool = False, above: tuple[Path, ...] = ()) -> None:
        if _NO_DRIVE.fullmatch(path.name) and not (is_named and path.is_dir()):
            return
        if not _is_folder(path):
            if (kind := self._kind(path, is_named)) and not self._is_output(path):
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

    def _kind(self, path: Path, is_named: bool) -> str | None:
        suffix = path.suffix.lower() or None
        by_suffix = (name for name, profile in PROFILES.items() if suffix in profile.suffixes)
        kind = "ros" if is_bag(path) else next(by_suffix, "")
        if self._dataset is None and kind in _ONLY_IF_NAMED:
            return None
        if self._dataset not in (None, kind):
            return self._dataset if is_named and not kind else None
        if path.suffix.lower() == ".txt" and path.is_file() and not self._has_header(path):
            self.texts.append(path)
            return None
        return kind

    def _has_header(self, path: Path) -> bool:
        from grae3dmot.formats.table.columns import BOX, meaning, renaming

        renamed = renaming(self._columns)
        lines = head(path, 2**16).decode("utf-8-sig", "replace").splitlines()[:50]
        rows = (set(line.replace('"', "").split(mark)) for line in lines for mark in ",;\t| ")
        return any(sum(bool(meaning(cell, renamed)) for cell in row) >= len(BOX) for row in rows)


def _matches(argument: Path) -> list[Path]:
    if _is_pattern(argument):
        if not (matches := sorted(glob.glob(str(argument), recursive=True))):  # noqa: PTH207
            raise GraeError(f"{argument}: no file matches this pattern")
        return list(map(Path, matches))
    if not os.path.lexists(argument):
        raise GraeError(f"{argument}: no such file or folder")
    return [argument]


def _is_folder(path: Path) -> bool:
    """A bag's folder counts as a file."""
    return path.is_dir() and not is_bag(path)


def _is_pattern(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _plain(path: Path) -> Path:
    """Absolute, and without `..`. Links stay, since outputs are named as the user sees them."""
    return Path(os.path.normpath(path.absolute()))
