"""The folder that takes an output for each of many drives."""

import os
from dataclasses import dataclass
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import check_writable, is_stream, real_path
from grae3dmot.core.io.fingerprints import content_of, fingerprint
from grae3dmot.core.io.receipts import receipt_of
from grae3dmot.formats import format_at
from grae3dmot.jobs.drives import Drives


@dataclass(frozen=True)
class OutputFolder:
    """The place of each drive's output. A `name` is a drive's path below the inputs' folder."""

    path: Path
    suffixes: tuple[str, ...]  # that an output may have

    def check(self, drives: Drives) -> None:
        """Refuse a folder that cannot take these drives' outputs, or that holds one of them."""
        is_like_a_file = (self.path.suffix.lower() or None) in self.suffixes or is_stream(self.path)
        if (is_like_a_file or self.path.exists()) and not self.path.is_dir():
            raise GraeError(f"{self.path}: is not a folder, which the output of many files must be")
        if self.path.is_dir() and format_at(self.path):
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

    def output(self, name: Path) -> Path:
        """Return a path with the input's whole name, so `a.csv` and `a.parquet` stay apart."""
        is_writable = name.suffix.lower() in self.suffixes
        ending = self.suffixes[0] or ".d"  # of a folder
        return self.path / (name if is_writable else f"{name}{ending}")

    def check_same_input(self, name: Path, drive: Path) -> None:
        """Refuse to replace the tracks of another drive that had the same name.

        A drive is the same if it lies at the same place, or has only been moved.
        """
        output = self.output(name)
        if not (output.is_file() and (receipt := receipt_of(output))):
            return  # the rule for outputs decides
        if receipt.input == way_to(drive, output):
            return
        if receipt.input_content != fingerprint(content_of(drive)):
            other = os.path.normpath(real_path(output).parent / receipt.input)
            cause = f"holds the tracks of {other}, and not of {drive}"
            if not receipt.input:
                cause = "its receipt does not say which input it was made from"
            raise GraeError(
                f"{output}: {cause}; choose another folder, or give --force to replace it"
            )


def way_to(detections: Path, output: Path) -> str:
    """Return the path from the output's folder to its input, which holds if both are moved."""
    way = os.path.relpath(real_path(detections), real_path(output).parent)
    return os.fsencode(way).decode(errors="backslashreplace")  # JSON holds only Unicode
