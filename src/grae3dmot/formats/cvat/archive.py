"""The files of a Sly Point Cloud data set, in a zip file or a folder. Nothing is unpacked."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import atomic, write_bytes
from grae3dmot.formats.cvat import KEYS

MAX_UNPACKED_BYTES = 2**32  # of annotations; point clouds are not read
MAX_FRAME_BYTES = 2**27
_WANTED = re.compile(r"(.*/)?(key_id_map\.json|[^/]+/ann/(.*/)?[^./][^/]*\.json)")


def read_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of the key map and of each frame's annotations."""
    if path.is_dir():
        for file in sorted([path / KEYS, *path.glob("*/ann/**/*.json")]):
            if _WANTED.fullmatch(name := file.relative_to(path).as_posix()):
                yield name, file.read_bytes()
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if _WANTED.fullmatch(_name(m))]
            sizes = [member.file_size for member in members]
            if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_FRAME_BYTES:
                raise GraeError(
                    f"{path}: its annotations unpack to over {MAX_UNPACKED_BYTES >> 30} GiB, or to "
                    f"over {MAX_FRAME_BYTES >> 20} MiB in one file; export them job by job"
                )
            for member in members:
                with archive.open(member) as file_:  # the stated size bounds what is unpacked
                    yield _name(member), file_.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise GraeError(f"{path}: not a readable zip file: {error}") from None


def write_files(path: Path, files: Iterator[tuple[str, bytes]]) -> None:
    """Fill the folder `path` if there is one or its name has no ending, and else write a zip."""
    if path.is_dir() or not path.suffix:
        for name, data in files:
            write_bytes(path / name, data)
        return
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in files:  # without a date, so that equal boxes give an equal file
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.replace("\\", "/")
