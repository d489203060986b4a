"""Tracking a file, or many drives into a folder, where a worker reads, tracks and writes each."""

import logging
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.fingerprints import content_of, files_in, fingerprint
from grae3dmot.core.io.outputs import Output
from grae3dmot.core.io.receipts import (
    PROVENANCE,
    STORE,
    Receipt,
    finished,
    receipt_of,
    written_fingerprint,
)
from grae3dmot.formats import format_of, target_of
from grae3dmot.formats.interface import Format
from grae3dmot.formats.settings import ReadSettings, note_matched
from grae3dmot.formats.source import Source
from grae3dmot.jobs.drives import Drives, Failures, find_drives, is_for_folder
from grae3dmot.jobs.options import StrPath, as_paths, heeding, make_source
from grae3dmot.jobs.output_folder import OutputFolder, way_to
from grae3dmot.jobs.progress import no_bars, progress
from grae3dmot.jobs.track_files import Job, Tally, track_source
from grae3dmot.jobs.trackers import SharedTracker, TrackerRecipe
from grae3dmot.jobs.workers.interface import Unusable, Workers
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)


@heeding
def track(
    detections: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    to: str | None = None,
    dataset: str | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    poses: StrPath | None = None,
    model: StrPath | None = None,
    all_tracks: bool = False,
    offline: bool = False,
    lag: float | None = None,
    corrections: StrPath | Sequence[StrPath] | None = None,
    details: bool = False,
    settings: StrPath | None = None,
    rules: Mapping[str, Any] | None = None,
    device: str = "cpu",
    threads: int = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Tally:
    """Track a detector's file into `output`, or many files into that folder, and return the counts.

    The keywords are the options of `grae track`, with `rules` for `--set`. If some of many files
    fail, the others are still written, and `FilesFailed` holds their counts.
    """
    paths, path, changes = as_paths(detections), Path(output), dict(rules or {})
    if offline and lag is not None:
        raise GraeError("give --offline or --lag, not both: --offline uses all later frames")
    edits = tuple(as_paths(corrections)) if corrections else ()
    if edits and not offline:
        raise GraeError("--corrections needs --offline, since a correction looks both ways in time")
    if missing := [edit for edit in edits if not edit.exists()]:
        raise GraeError(f"{missing[0]}: no such file or folder")
    if all_tracks:
        for rule in ("min_output_score", "class_min_output_score"):
            if rule in changes:
                raise GraeError(f"give --all-tracks or --set {rule}, not both")
        changes["min_output_score"] = 0.0

    def job(format_: Format, target: Format) -> Job:
        if details and (offline or lag is not None or not target.is_tabular):
            raise GraeError(
                "--details is for online tracks of a table or a bag"
                + ", without --lag" * (lag is not None)
            )
        name = str(model or format_.model)
        recipe = TrackerRecipe(
            format_.name,
            name,
            changes,
            device,
            threads,
            offline=offline,
            details=details,
            lag_s=lag,
        )
        return Job(recipe, Path(settings) if settings else None, force, jobs, scheduler, target)

    if not is_for_folder(paths, output, dataset, any((root, split, poses))):
        format_ = format_of(paths[0], dataset, bool(root))
        source = make_source(root, split, poses=poses, detections=paths[0], **reading)
        source = replace(source, corrections=edits)
        claimed = (one := job(format_, target_of(path, to, format_))).claim(path, source)
        with one.running() as (tracker, workers):
            return track_source(tracker, source, claimed, workers, one.target)
    if edits:
        raise GraeError("--corrections describes one data set; give one input")
    stated = make_source(**reading).settings
    drives = find_drives(paths, dataset, stated.columns, path)
    return _track_drives(
        job(drives.format, target_of(Path(), to, drives.format)), drives, stated, path
    )


@dataclass(frozen=True)
class _Drive:
    name: Path
    path: Path
    stamps: list[tuple[int, int]]  # as the command saw them


def _track_drives(job: Job, drives: Drives, reading: ReadSettings, path: Path) -> Tally:
    """Track each drive that is not up to date into the folder `path`. A bad one stops no other."""
    folder, total, failed = OutputFolder(path, job.target.written_suffixes), Tally(path), Failures()
    folder.check(drives)
    paths = drives.paths
    # The largest go first, so that no worker is left with one at the end.
    names = sorted(paths, key=lambda name: -sum(size for size, _ in _stamps(paths[name])))
    with replace(job, jobs=min(job.jobs, len(names))).running() as (tracker, workers):
        if workers.is_remote:  # by this a worker knows that it sees the same folder
            (path / STORE).mkdir(parents=True, exist_ok=True)
        settings = job.settings and workers.path(job.settings)
        theirs = replace(job, recipe=tracker.recipe, settings=settings)
        place = replace(folder, path=workers.path(path))
        work = _Work(theirs, tracker, reading, place, workers.is_remote)
        waiting = (_Drive(name, workers.path(paths[name]), _stamps(paths[name])) for name in names)
        done = workers.as_finished(work.track, waiting)
        for drive, task in progress(done, "tracking", " files", len(names)):
            with failed.of(paths[drive.name]):
                total.include(tally := task.result())
                note_matched(tally.mapped)
                continue
            _set_aside(job, folder, drive.name, paths[drive.name])
    failed.stop_if_any("there are no tracks for", total)
    return total


@dataclass(frozen=True)
class _Work:
    job: Job
    tracker: SharedTracker
    reading: ReadSettings
    folder: OutputFolder
    is_remote: bool

    def track(self, drive: _Drive) -> Tally:
        """Track the drive unless its output is up to date, and return that output's counts."""
        if not drive.stamps:
            raise GraeError(f"{drive.path}: is no file, or a link to none")
        for path in (self.folder.path / STORE, drive.path) if self.is_remote else ():
            if not path.exists():
                raise Unusable(
                    f"{path}: a worker on {socket.gethostname()} does not find it; every machine "
                    "must see the inputs and the output folder at the same paths"
                )
        path, content = self.folder.output(drive.name), fingerprint(content_of(drive.path))
        made_from = fingerprint(
            [content, self.tracker.settings(self.reading), self.job.target.name]
        )
        if receipt := finished(path, made_from):
            # Its input may have been moved, and may be edited there before the next run.
            if (way := way_to(drive.path, path)) != receipt.input:
                replace(receipt, input=way).save(path)
            return replace(Tally(path, **receipt.counts), up_to_date=1)
        source = Source(detections=drive.path, settings=self.reading)
        output = _claim(self.job, self.folder, drive.name, drive.path)
        output = replace(output, receipt=Receipt(input_content=content), home=self.folder.path)
        with no_bars():
            tally = track_source(self.tracker, source, output, Workers(), self.job.target)
        if _stamps(drive.path) != drive.stamps:
            raise GraeError(f"{drive.path}: changed during the run, or differs between machines")
        counts = {key: value for key, value in vars(tally).items() if key != "path"}
        if receipt := receipt_of(path):  # a link to /dev/null has none
            written = written_fingerprint(path)
            replace(receipt, made_from=made_from, written=written, counts=counts).save(path)
        return replace(tally, tracked=1)


def _claim(job: Job, folder: OutputFolder, name: Path, drive: Path) -> Output:
    output = job.claim(folder.output(name), Source(detections=drive))
    if not job.force:
        folder.check_same_input(name, drive)
    return output


def _stamps(path: Path) -> list[tuple[int, int]]:
    """Each file's size and time, to show a change during the run. Between runs, content counts."""
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files_in(path))]


def _set_aside(job: Job, folder: OutputFolder, name: Path, drive: Path) -> None:
    """Move away a failed drive's earlier output, if this run was free to replace it unasked."""
    if (output := folder.output(name)).is_file():
        with suppress(GraeError):
            _claim(replace(job, force=False), folder, name, drive)
            place = replace(folder, path=folder.path / STORE / "stale").output(name)
            place.parent.mkdir(parents=True, exist_ok=True)
            for end in ("", PROVENANCE):
                Path(f"{place}{end}").unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    Path(f"{output}{end}").rename(f"{place}{end}")
            log.warning("%s: is out of date; moved to %s", output, place, extra=EVERY_TIME)
