"""A folder with an output for each drive, and a record of what each was made from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import (
    check_writable,
    is_stream,
    read_json,
    real_path,
    to_json,
    write_text,
)
from grae3dmot.core.io.fingerprints import content_of, fingerprint
from grae3dmot.formats.profiles import PROFILES, is_bag
from grae3dmot.jobs.drives import RECORDS, Drives
from grae3dmot.jobs.track_files import Tally


@dataclass
class _Record:
    made_from: str  # a fingerprint of the input and of every setting
    written: str  # and one of the output
    counts: dict[str, Any]


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    dataset: str

    def check(self, drives: Drives) -> None:
        is_like_a_file = self.path.suffix.lower() in PROFILES[self.dataset].suffixes
        if (
            is_like_a_file or is_stream(self.path) or self.path.exists()
        ) and not self.path.is_dir():
            raise GraeError(f"{self.path}: is not a folder, which the output of many files must be")
        if is_bag(self.path):
            raise GraeError(f"{self.path}: is a bag; choose another folder for the outputs")
        check_writable(self.path)
        real, outputs = real_path(self.path), dict[Path, Path]()
        for name, drive in drives.paths.items():
            if (other := outputs.setdefault(real_path(self.output(name)), drive)) != drive:
                raise GraeError(f"{other} and {drive} would both be written to {self.output(name)}")
        for drive in drives.paths.values():
            places = real_path(drive), real_path(drive.parent)
            if places[0] in outputs or any(place.is_relative_to(real) for place in places):
                raise GraeError(
                    f"{self.path}: holds an input, {drive}; choose another folder for the output"
                )

    @property
    def records(self) -> Path:
        return self.path / RECORDS

    def output(self, name: Path) -> Path:
        """It has the input's whole name, so `a.csv` and `a.parquet` stay apart."""
        suffixes = PROFILES[self.dataset].suffixes
        writable = suffixes[:1] if self.dataset == "waymo" else suffixes  # no pickle is written
        return self.path / (name if name.suffix.lower() in writable else f"{name}{suffixes[0]}")

    def finished(self, name: Path, made_from: str) -> Tally | None:
        """The output's tally, if it was made from just this and has not been touched since."""
        try:
            record = read_json(self._record(name), _Record)
        except (OSError, GraeError):
            return None
        if (record.made_from, record.written) != (made_from, self._written(name)):
            return None
        return Tally(self.output(name), **record.counts)

    def note(self, name: Path, made_from: str, tally: Tally) -> None:
        counts = {key: value for key, value in vars(tally).items() if key != "path"}
        write_text(self._record(name), to_json(_Record(made_from, self._written(name), counts)))

    def set_aside(self, name: Path) -> Path:
        """Move an output to where nobody takes it for a result."""
        stale = replace(self, path=self.records / "stale")
        for file, place in zip(self._files(name), stale._files(name), strict=True):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            if file.exists():
                file.rename(place)
        return stale.output(name)

    def _record(self, name: Path) -> Path:
        return self.records / "done" / f"{fingerprint(name.as_posix())[:32]}.json"

    def _files(self, name: Path) -> list[Path]:
        return [output := self.output(name), Path(f"{output}.provenance.json")]

    def _written(self, name: Path) -> str:
        return fingerprint(list(map(content_of, self._files(name))))
