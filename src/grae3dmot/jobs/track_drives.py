"""Many inputs, each tracked into a file of its own. A worker reads, tracks and writes it."""

import logging
import socket
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.fingerprints import content_of, files_in, fingerprint
from grae3dmot.core.io.outputs import Output
from grae3dmot.core.io.receipts import STORE, Receipt, finished, receipt_of, written_fingerprint
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.jobs.drives import Drives
from grae3dmot.jobs.failures import Failures
from grae3dmot.jobs.output_folder import OutputFolder, way_to
from grae3dmot.jobs.progress import no_bars, progress
from grae3dmot.jobs.shared_tracker import SharedTracker
from grae3dmot.jobs.track_detections import Job, track_source
from grae3dmot.jobs.track_files import Tally
from grae3dmot.jobs.workers.interface import Unusable, Workers
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)


@dataclass
class Summary:
    """What became of a run's files."""

    tally: Tally  # of all outputs that are up to date
    tracked: int = 0
    up_to_date: int = 0  # before this run
    failed: Failures = field(default_factory=Failures)


@dataclass(frozen=True)
class _Drive:
    name: Path
    path: Path
    stamps: list[tuple[int, int]]  # as the command saw them


def track_drives(job: Job, drives: Drives, reading: ReadSettings, path: Path) -> Summary:
    """Track each drive that is not up to date into the folder `path`. A bad one stops no other."""
    folder, summary = OutputFolder(path, drives.dataset), Summary(Tally(path))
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
            with summary.failed.of(paths[drive.name]):
                tally, is_new = task.result()
                summary.tally.include(tally)
                summary.tracked += is_new
                summary.up_to_date += not is_new
                continue
            _set_aside(job, folder, drive.name, paths[drive.name])
    return summary


@dataclass(frozen=True)
class _Work:
    job: Job
    tracker: SharedTracker
    reading: ReadSettings
    folder: OutputFolder
    is_remote: bool

    def track(self, drive: _Drive) -> tuple[Tally, bool]:
        """Return the drive's tally, and whether there was anything to do."""
        if not drive.stamps:
            raise GraeError(f"{drive.path}: is no file, or a link to none")
        if self.is_remote:
            _check_shared(self.folder.path / STORE, drive.path)
        path, content = self.folder.output(drive.name), fingerprint(content_of(drive.path))
        made_from = fingerprint([content, self.tracker.settings(self.reading)])
        if receipt := finished(path, made_from):
            # Its input may have been moved, and may be edited there before the next run.
            if (way := way_to(drive.path, path)) != receipt.input:
                replace(receipt, input=way).save(path)
            return Tally(path, **receipt.counts), False
        source = Source(detections=drive.path, settings=self.reading)
        output = _claim(self.job, self.folder, drive.name, drive.path)
        output = replace(output, receipt=Receipt(input_content=content), home=self.folder.path)
        with no_bars():
            tally = track_source(self.tracker, source, output, Workers())
        if _stamps(drive.path) != drive.stamps:
            raise GraeError(f"{drive.path}: changed during the run, or differs between machines")
        counts = {key: value for key, value in vars(tally).items() if key != "path"}
        if receipt := receipt_of(path):  # a link to /dev/null has none
            written = written_fingerprint(path)
            replace(receipt, made_from=made_from, written=written, counts=counts).save(path)
        return tally, True


def _claim(job: Job, folder: OutputFolder, name: Path, drive: Path) -> Output:
    output = job.claim(folder.output(name), Source(detections=drive))
    if not job.force:
        folder.check_same_input(name, drive)
    return output


def _stamps(path: Path) -> list[tuple[int, int]]:
    """Each file's size and time, to show a change during the run. Between runs, content counts."""
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files_in(path))]


def _check_shared(*paths: Path) -> None:
    for path in paths:
        if not path.exists():
            raise Unusable(
                f"{path}: a worker on {socket.gethostname()} does not find it; every machine must "
                "see the inputs and the output folder at the same paths"
            )


def _set_aside(job: Job, folder: OutputFolder, name: Path, drive: Path) -> None:
    """Move away a failed drive's earlier output, if this run was free to replace it unasked."""
    if (output := folder.output(name)).is_file():
        with suppress(GraeError):
            _claim(replace(job, force=False), folder, name, drive)
            place = folder.set_aside(name)
            log.warning("%s: is out of date; moved to %s", output, place, extra=EVERY_TIME)
