"""From a detector's file to a file of tracks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from grae3dmot.core.io.outputs import FileKind, FolderKind, Output, claim
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.formats import load_format
from grae3dmot.formats.profiles import is_table
from grae3dmot.formats.source import Source
from grae3dmot.jobs.model_source import model_source
from grae3dmot.jobs.output_folder import way_to
from grae3dmot.jobs.saved_scenes import scene_folder, tracked_scenes
from grae3dmot.jobs.shared_tracker import SharedTracker
from grae3dmot.jobs.track_files import Tally, TrackerRecipe, write_tracks
from grae3dmot.jobs.track_kinds import tracks_kind
from grae3dmot.jobs.workers import started
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.tracking.settings_file import read_rules


@dataclass(frozen=True)
class Job:
    """What `grae track` is told, apart from its inputs and its output."""

    recipe: TrackerRecipe  # its model may be an MLflow run
    settings: Path | None = None  # its rules come after the recipe's, and before the data set's
    force: bool = False
    jobs: int = 1
    scheduler: str | None = None

    @contextmanager
    def running(self) -> Iterator[tuple[SharedTracker, Workers]]:
        """Start the workers and prepare their tracker, for as long as the block lasts."""
        recipe = self.recipe
        rules = (read_rules(self.settings) if self.settings else {}) | recipe.rules
        name = short_name(str(recipe.model))
        with model_source(str(recipe.model)) as model, started(self.jobs, self.scheduler) as team:
            yield SharedTracker(replace(recipe, model=model, rules=rules), name, team), team

    def claim(self, path: Path, source: Source) -> Output:
        """Check that the source's tracks may be written to `path`."""
        dataset, model = self.recipe.dataset, str(self.recipe.model)
        kind = tracks_kind(dataset, path)
        return claim_beside(path, kind, dataset, source, model, self.settings, self.force)


def track_detections(job: Job, source: Source, path: Path) -> Tally:
    """Track the source's detections into `path`. Workers share its scenes."""
    output = job.claim(path, source)
    with job.running() as (tracker, workers):
        return track_source(tracker, source, output, workers)


def track_source(tracker: SharedTracker, source: Source, output: Output, workers: Workers) -> Tally:
    """Track one input into its output. Every input comes through here, also each of a folder's."""
    assert source.detections is not None
    recipe, way = tracker.recipe, way_to(source.detections, output.path)
    receipt = replace(output.receipt, input=way, settings=tracker.settings(source.settings))
    output = replace(output, receipt=receipt)
    if recipe.dataset == "ros" and not (recipe.offline or is_table(output.path)):
        from grae3dmot.jobs.track_bag import track_bag  # it needs the extra

        return track_bag(source, tracker.own(), output)
    scenes = load_format(recipe.dataset).read_scenes(
        replace(source, may_be_tracks=recipe.offline), False
    )
    with scene_folder(output.path) as folder:
        tracked = tracked_scenes(scenes, tracker, workers, folder)
        return write_tracks(recipe, tracked, tracker.name, output)


def short_name(path: str) -> str:
    """Return the file's name without the undecodable bytes that JSON cannot hold."""
    return os.fsencode(Path(path).name).decode(errors="replace")


def claim_beside(
    path: Path,
    kind: FileKind | FolderKind,
    dataset: str,
    source: Source,
    model: str,
    settings: Path | None,
    force: bool,
) -> Output:
    """Claim the output of a command that runs `model` on the source's detections."""
    weights = SHIPPED.get(model, Path(model))
    reads = source.detections, source.labels, source.poses, weights if weights.is_file() else None
    data_sets = [source.root]
    if dataset == "kitti":  # the split may lie in the other half, beside the root
        from grae3dmot.formats.kitti.splits import find_split

        data_sets.append(find_split(*source.root_and_split(dataset))[0])
    return claim(path, kind, reads=[*reads, settings], data_sets=data_sets, force=force)
