"""Converting detections, tracks or labels from one format into another."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.outputs import claim
from grae3dmot.core.scene import Scene
from grae3dmot.formats import format_of, load_format, target_of
from grae3dmot.formats.conversion import predictions
from grae3dmot.formats.interface import Contents, Format
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.drives import Failures, find_drives, is_for_folder
from grae3dmot.jobs.options import StrPath, as_paths, heeding, make_source
from grae3dmot.jobs.output_folder import OutputFolder
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.writing import adopting

log = logging.getLogger(__name__)


@dataclass
class Converted:
    """What the output at `path` holds."""

    path: Path
    format: str
    role: str = ""  # "detections", "tracks" or "labels"; "boxes" for files of several roles
    files: int = 0
    frames: int = 0
    rows: int = 0
    predictions: int = 0  # rows that have no detection
    left_out: int = 0  # the input's rows that were broken, or that the format has no place for

    def include(self, other: "Converted") -> None:
        """Add another file's counts to these."""
        self.role = other.role if self.role in ("", other.role) else "boxes"
        for name in ("files", "frames", "rows", "predictions", "left_out"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


@heeding
def convert(
    boxes: StrPath | Sequence[StrPath] | None,
    output: StrPath,
    *,
    to: str | None = None,
    dataset: str | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    poses: StrPath | None = None,
    force: bool = False,
    **reading: Any,
) -> Converted:
    """Write a file of detections, tracks or labels in another format, or many into a folder.

    The keywords are the options of `grae convert`. Without `boxes`, the split's labels are
    converted. If some of many files fail, the others are written, and `FilesFailed` has the counts.
    """
    path, source = Path(output), make_source(root, split, poses=poses, **reading)
    if not boxes:
        if dataset is None:
            raise GraeError("give a file, or --dataset, --root and --split for a split's labels")
        own = load_format(dataset)
        return _convert(own, source, target_of(path, to, own), path, force)
    paths, has_root = as_paths(boxes), any((root, split, poses))
    if not is_for_folder(paths, output, dataset, has_root):
        own, source = format_of(paths[0], dataset, bool(root)), replace(source, detections=paths[0])
        return _convert(own, source, target_of(path, to, own), path, force)
    drives = find_drives(paths, dataset, source.settings.columns, path)
    target = target_of(Path(), to, drives.format)
    folder, total = OutputFolder(path, target.written_suffixes), Converted(path, target.name)
    folder.check(drives)
    failed = Failures()
    for name, drive in progress(list(drives.paths.items()), "converting", " files"):
        with failed.of(drive):
            one = replace(source, detections=drive)
            total.include(_convert(drives.format, one, target, folder.output(name), force))
    failed.stop_if_any("there is no output for", total)
    return total


def _convert(own: Format, source: Source, target: Format, path: Path, force: bool) -> Converted:
    """Convert the source's `detections`, whatever they hold, or else its labels."""
    output = claim(
        path,
        target.output_kind(path),
        reads=[source.detections, source.poses],
        data_sets=[*own.data_sets(source), *target.data_sets(source)],
        force=force,
    )
    given = source.detections
    role, results, provenance = own.read_boxes(given, source) if given else _labels(own, source)
    if role not in target.roles:
        raise GraeError(
            f"{given}: holds {role}, and {target.name} holds only {listing(target.roles)}"
            + "; run grae track first" * (role == "detections")
        )
    counts = Converted(output.path, target.name, role, files=1)
    seen, provenance.trained_on = set(provenance.trained_on), []

    def converted() -> Iterator[tuple[Scene, Boxes]]:
        for scene, read in progress(results, "converting"):
            is_seen, scene.meta["role"] = scene.key in seen, role
            counts.left_out += len(read) + scene.meta.get("broken", 0)
            scene, boxes = adopt(scene, read)
            provenance.trained_on += [scene.key] * is_seen
            written = target.written_rows(scene, boxes)
            if len(written) < len(boxes):
                unwritten.append(len(boxes) - len(written))
            counts.frames += len(scene)
            counts.rows += len(written)
            counts.predictions += int(predictions(written).sum())
            yield scene, boxes

    unwritten: list[int] = []
    with adopting(target, source) as adopt, output.writing() as place:
        target.write_tracks(place, converted(), provenance)
    if unwritten:
        log.warning("%d rows are %s and not written", sum(unwritten), target.no_room)
    counts.left_out -= counts.rows
    return counts


def _labels(own: Format, source: Source) -> Contents:
    def results() -> Iterator[tuple[Scene, Boxes]]:
        for scene in own.read_scenes(source, True):
            if scene.labels is None:
                raise GraeError(f"{source.root}: split '{source.split}' has no labels")
            scene.meta["track_names"] = scene.label_names
            yield scene, scene.labels

    log.info("a split's labels are those of the classes that its benchmark scores")
    return Contents("labels", results(), Provenance())
