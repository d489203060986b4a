"""Tracking many drives into a folder, where a worker reads, tracks and writes a few at a time."""

import logging
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from grae3dmot.core.errors import GraeError, interruptible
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
from grae3dmot.formats.settings import ReadSettings, matched_classes, note_matched
from grae3dmot.formats.source import Source
from grae3dmot.jobs.drives import Drives, Failures
from grae3dmot.jobs.output_folder import OutputFolder, way_to
from grae3dmot.jobs.progress import no_bars, progress
from grae3dmot.jobs.track_files import Job, Tally, Tracked, scenes_of, streamer_of, track_source
from grae3dmot.jobs.trackers import SharedTracker
from grae3dmot.jobs.workers.interface import Task, Unusable, WorkerLost, Workers
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)
_BYTES = 16 * 2**20  # of the files that are tracked together, which bounds their memory


@dataclass(frozen=True)
class _Drive:
    name: Path
    path: Path
    stamps: list[tuple[int, int]]  # as the command saw them


def track_drives(job: Job, drives: Drives, reading: ReadSettings, path: Path) -> Tally:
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
        done = _finished(work, waiting, workers)
        for drive, end in progress(done, "tracking", " files", len(names)):
            with failed.of(paths[drive.name]):
                total.include(tally := end if isinstance(end, Tally) else end.result()[drive.name])
                note_matched(tally.mapped)
                continue
            _set_aside(job, folder, drive.name, paths[drive.name])
    failed.stop_if_any("there are no tracks for", total)
    return total


class _Claimed(NamedTuple):
    """A drive that is not up to date, and whose output may be written."""

    drive: _Drive
    source: Source
    output: Output
    made_from: str


@dataclass(frozen=True)
class _Work:
    job: Job
    tracker: SharedTracker
    reading: ReadSettings
    folder: OutputFolder
    is_remote: bool

    def share(self, drive: _Drive) -> float:
        """Say how much of a group of drives this one takes up."""
        recipe, path = self.tracker.recipe, self.folder.output(drive.name)
        if not recipe.gains_from_groups or streamer_of(recipe, self.job.target, path):
            return 1
        return sum(size for size, _ in drive.stamps) / _BYTES

    def track(self, drives: list[_Drive]) -> dict[Path, Tally]:
        """Track the drives that are not up to date, and return all outputs' counts by name.

        Of several drives, those that meet any error are left out, and can then be tried alone.
        """
        if len(drives) == 1:
            one = self._claimed(drives[0])
            return {drives[0].name: one if isinstance(one, Tally) else self._written(one)}
        tallies, read = {}, []
        for drive in drives:
            with suppress(Exception), interruptible(), matched_classes() as mapped:
                if isinstance(one := self._claimed(drive), Tally):
                    tallies[drive.name] = one
                else:
                    self.tracker.own()  # first, as in `track_source`
                    read.append((one, list(scenes_of(one.source, self.tracker.recipe)), mapped))
        with suppress(Exception), interruptible():
            tracks = iter(self.tracker.track([scene for _, own, _ in read for scene in own]))
            for one, scenes, mapped in read:
                tracked = [(scene, next(tracks)) for scene in scenes]
                tallies[one.drive.name] = self._written(one, tracked, mapped)
        return tallies

    def _claimed(self, drive: _Drive) -> _Claimed | Tally:
        """Claim the drive's output or, if that is up to date, return its counts."""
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
        return _Claimed(drive, source, output, made_from)

    def _written(
        self, claimed: _Claimed, tracked: Tracked | None = None, mapped: Iterable[str] = ()
    ) -> Tally:
        """Do `track_source`, and note the work as done. `mapped` is from reading `tracked`."""
        drive, source, output, made_from = claimed
        with no_bars():
            tally = track_source(self.tracker, source, output, Workers(), self.job.target, tracked)
        if _stamps(drive.path) != drive.stamps:
            raise GraeError(f"{drive.path}: changed during the run, or differs between machines")
        tally.mapped = sorted({*tally.mapped, *mapped})
        counts = {key: value for key, value in vars(tally).items() if key != "path"}
        if receipt := receipt_of(path := output.path):  # a link to /dev/null has none
            written = written_fingerprint(path)
            replace(receipt, made_from=made_from, written=written, counts=counts).save(path)
        return replace(tally, tracked=1)


def _finished(
    work: _Work, drives: Iterable[_Drive], workers: Workers
) -> Iterator[tuple[_Drive, Task[dict[Path, Tally]] | Tally]]:
    """Yield each drive as it ends, with its counts or else with a task that is its alone."""
    for group, task in workers.as_finished(work.track, workers.grouped(drives, work.share)):
        if len(group) == 1:
            yield group[0], task
            continue
        tallies = {}
        with suppress(WorkerLost):  # each alone shows whose fault it is
            tallies = task.result()
        left = [[drive] for drive in group if drive.name not in tallies]
        yield from ((drive, tallies[drive.name]) for drive in group if drive.name in tallies)
        yield from ((drive, own) for (drive,), own in workers.as_finished(work.track, left))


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
