"""Tracking a file, or many drives into a folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.formats import format_of, target_of
from grae3dmot.formats.interface import Format
from grae3dmot.jobs.drives import find_drives, is_for_folder
from grae3dmot.jobs.options import StrPath, as_paths, heeding, make_source
from grae3dmot.jobs.track_drives import track_drives
from grae3dmot.jobs.track_files import Job, Tally, track_source
from grae3dmot.jobs.trackers import TrackerRecipe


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
    return track_drives(
        job(drives.format, target_of(Path(), to, drives.format)), drives, stated, path
    )
