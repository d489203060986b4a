"""Tracking one input into its output. Finished scenes are kept, so that a killed run can go on."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import is_stream, load_arrays, real_path, save_arrays
from grae3dmot.core.io.fingerprints import fingerprint
from grae3dmot.core.io.outputs import FileKind, FolderKind, Output, claim
from grae3dmot.core.io.receipts import Receipt, finished, written_fingerprint
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.formats import load_format
from grae3dmot.formats.corrections import corrected
from grae3dmot.formats.interface import Adopter, Format
from grae3dmot.formats.settings import matched_classes
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.frame_tracker import Due, FrameTracker
from grae3dmot.jobs.models import model_source
from grae3dmot.jobs.options import as_text
from grae3dmot.jobs.output_folder import way_to
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.trackers import SceneTracks, SharedTracker, TrackerRecipe
from grae3dmot.jobs.workers import started
from grae3dmot.jobs.workers.interface import Task, Unusable, WorkerLost, Workers
from grae3dmot.jobs.writing import adopting
from grae3dmot.tracking.settings import laid_over
from grae3dmot.tracking.settings_file import read_rules, say_absent_classes, say_absent_sensors

log = logging.getLogger(__name__)
_KIND, _VERSION = "tracked scene", 1
_BOXES = 250_000  # of the scenes that are tracked together, which bounds their memory
Tracked = Iterable[tuple[Scene, SceneTracks]]
_Entry = tuple[Scene, Path | None, SceneTracks | None]  # with its file, and the tracks saved there


@dataclass
class Tally:
    """What became of the detections. Tracks and rows are those that the output at `path` holds."""

    path: Path
    frames: int = 0
    tracks: int = 0
    rows: int = 0
    predictions: int = 0  # rows that have no detection
    detections: int = 0  # with those that the reader left out
    left_out: Counter[str] = field(default_factory=Counter)  # detections, by the reason
    unwritten: int = 0  # rows that the format has no place for
    no_room: str = ""  # and why
    offline: bool = False
    lag_s: float | None = None  # the delay, for tracks that have used the frames within it
    mapped: list[str] = field(default_factory=list)  # the class map's entries that it has met
    # For a folder, the numbers of files that were tracked now and that were up to date.
    tracked: int = 0
    up_to_date: int = 0

    def add(
        self, scene: Scene, tracks: Boxes, left_out: dict[str, int], written: Boxes | None = None
    ) -> None:
        """Count one scene. `written` are the rows of `tracks` that the format has a place for."""
        written = tracks if written is None else written
        unread = {
            "broken": scene.meta.get("broken", 0),
            "untracked": scene.meta.get("untracked", 0),
        }
        detected = int((written.sources >= 0).sum())
        self.frames += len(scene)
        self.tracks += len(np.unique(written.ids))
        self.rows += len(written)
        self.predictions += len(written) - detected
        self.unwritten += len(tracks) - len(written)
        self.detections += int((scene.detections.sources >= 0).sum()) + sum(unread.values())
        self.left_out.update(left_out | unread)
        self.left_out["unwritten"] += int((tracks.sources >= 0).sum()) - detected

    def include(self, other: "Tally") -> None:
        """Add another file's counts to these."""
        for name in (one.name for one in fields(self) if one.type is int):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.left_out.update(other.left_out)
        self.offline, self.lag_s = other.offline, other.lag_s  # a folder's are all alike


def write_tracks(
    recipe: TrackerRecipe,
    tracked: Tracked,
    model: str,
    output: Output,
    other: tuple[Format, Adopter] | None = None,
) -> Tally:
    """Write the scenes' tracks as they come, in their own format or in an `other`.

    The file records `model` as the tracker's name.
    """
    format_, adopt = other or (load_format(recipe.dataset), lambda *both: both)
    provenance = recipe.provenance(model)
    tally = Tally(output.path, no_room=format_.no_room, offline=recipe.offline, lag_s=recipe.lag_s)
    classes, sensors = set[str](), set[str]()

    def results() -> Iterator[tuple[Scene, Boxes]]:
        for scene, tracks in progress(tracked, "tracking"):
            classes.update(scene.class_names[k] for k in np.unique(scene.detections.classes))
            sensors.update(scene.sensor_names)
            if "track_names" in scene.meta:  # the other tracks' numbers follow a person's names
                numbers = map(str, range(tracks.boxes.ids.max(initial=0) + 1))
                scene.meta["track_names"] = [*scene.meta["track_names"], *numbers]
            own, boxes = adopt(scene, tracks.boxes)
            if tracks.was_trained_on:
                provenance.trained_on.append(own.key)
            tally.add(scene, boxes, tracks.left_out, format_.written_rows(own, boxes))
            yield own, boxes

    with output.writing() as path:
        format_.write_tracks(path, results(), provenance)
    say_absent_classes(recipe.rules, classes)
    say_absent_sensors(recipe.rules, sensors)
    if provenance.trained_on and is_stream(output.path):
        log.warning("the weights were trained on %d of these scenes", len(provenance.trained_on))
    return tally


@dataclass(frozen=True)
class Job:
    """What `grae track` is told, apart from its inputs and its output."""

    recipe: TrackerRecipe  # its model may be an MLflow run
    settings: Path | None = None  # its rules come after the recipe's, and before the data set's
    force: bool = False
    jobs: int = 1
    scheduler: str | None = None
    to: Format | None = None  # the output's, if it may differ from the input's

    @property
    def target(self) -> Format:
        """The format that is written."""
        return self.to or load_format(self.recipe.dataset)

    @contextmanager
    def running(self) -> Iterator[tuple[SharedTracker, Workers]]:
        """Start the workers and prepare their tracker, for as long as the block lasts."""
        recipe = self.recipe
        rules = laid_over(read_rules(self.settings) if self.settings else {}, recipe.rules)
        name = as_text(Path(recipe.model).name)
        with model_source(str(recipe.model)) as model, started(self.jobs, self.scheduler) as team:
            yield SharedTracker(replace(recipe, model=model, rules=rules), name, team), team

    def claim(self, path: Path, source: Source) -> Output:
        """Check that the source's tracks may be written to `path`."""
        dataset, model = self.recipe.dataset, str(self.recipe.model)
        kind, others = self.target.output_kind(path), self.target.data_sets(source)
        return claim_beside(path, kind, dataset, source, model, self.settings, self.force, others)


def track_source(
    tracker: SharedTracker,
    source: Source,
    output: Output,
    workers: Workers,
    target: Format,
    tracked: Tracked | None = None,
) -> Tally:
    """Track one input into its output. Every input comes through here, also each of a folder's.

    If its `scenes_of` have been `tracked` together with those of others, they are only written.
    """
    assert source.detections is not None
    recipe, way = tracker.recipe, way_to(source.detections, output.path)
    receipt = replace(output.receipt, input=way, settings=tracker.settings(source.settings))
    output = replace(output, receipt=receipt)
    if workers.is_here:
        tracker.own()  # first, since a cluster's worker then imports an edited format anew
    with matched_classes() as mapped:
        if stream := streamer_of(recipe, target, output.path):
            tally = track_stream(
                stream, source, tracker.own(), output, recipe.provenance(tracker.name)
            )
        else:
            scenes = scenes_of(source, recipe) if tracked is None else ()
            is_own = target == load_format(recipe.dataset)
            adoption = nullcontext() if is_own else adopting(target, source)
            with adoption as adopt, _scene_folder(output.path) as folder:
                tracked = tracked or tracked_scenes(scenes, tracker, workers, folder)
                other = (target, adopt) if adopt else None
                tally = write_tracks(recipe, tracked, tracker.name, output, other)
    return replace(tally, mapped=sorted(mapped))


def scenes_of(source: Source, recipe: TrackerRecipe) -> Iterable[Scene]:
    """Read the source's scenes for this tracker, with a person's corrections."""
    own = replace(source, may_be_tracks=recipe.offline)
    scenes: Iterable[Scene] = load_format(recipe.dataset).read_scenes(own, False)
    for path in source.corrections:
        scenes = corrected(list(scenes), path, source)
    return scenes


def streamer_of(recipe: TrackerRecipe, target: Format, path: Path) -> Callable[..., None] | None:
    """Return the format's `streamer`, if this tracker can use it for an output in `target`."""
    format_ = load_format(recipe.dataset)
    return format_.streamer(path) if target == format_ and not recipe.offline else None


def track_stream(
    stream: Callable[..., None],
    source: Source,
    tracker: Any,
    output: Output,
    provenance: Provenance | None = None,
) -> Tally:
    """Run a format's `streamer`. Its reader checks the units, so build `tracker` not to."""
    provenance = provenance or Provenance()
    tally, stepper = Tally(output.path, lag_s=provenance.lag_s or None), FrameTracker(tracker)
    ids, classes, sensors = set[int](), set[str](), set[object]()

    def update(stamps: list[list[Any]], class_names: list[str]) -> list[Due]:
        due = stepper.update(stamps, class_names) if stamps else [stepper.flush(class_names)]
        classes.update(class_names)
        for frame in chain.from_iterable(stamps):
            sensors.add(frame.sensor)
            tally.detections += len(frame.boxes) + frame.broken
            tally.left_out["broken"] += frame.broken
        for _, tracks in chain.from_iterable(due):
            ids.update(tracks.ids.tolist())
            tally.frames += 1
            tally.rows += len(tracks)
            tally.predictions += int((tracks.sources < 0).sum())
        return due

    with output.writing() as path:
        stream(source, path, update, partial(progress, what="tracking", unit=" messages"))
        provenance.save_beside(path)  # or remove that of an earlier, offline output
    say_absent_classes(tracker.settings.model_dump(), classes)
    say_absent_sensors(tracker.settings.model_dump(), sensors)
    tally.tracks = len(ids)
    tally.left_out.update(tracker.left_out)
    return tally


def claim_beside(
    path: Path,
    kind: FileKind | FolderKind,
    dataset: str,
    source: Source,
    model: str,
    settings: Path | None,
    force: bool,
    other_data_sets: Iterable[Path | None] = (),
) -> Output:
    """Claim the output of a command that runs `model` on the source's detections."""
    weights = SHIPPED.get(model, Path(model))
    reads = source.detections, source.labels, source.poses, weights if weights.is_file() else None
    data_sets = [*load_format(dataset).data_sets(source), *other_data_sets]
    return claim(
        path, kind, reads=[*reads, *source.corrections, settings], data_sets=data_sets, force=force
    )


@contextmanager
def _scene_folder(output: Path) -> Iterator[Path | None]:
    """Yield a hidden folder, which stays unless the run ends well or its files are refused."""
    if is_stream(output):
        yield None
        return
    output = real_path(output)
    home = output if output.is_dir() else output.parent
    folder = home / f".grae-scenes-{fingerprint(output.name)[:16]}"
    try:
        yield folder
    except (WorkerLost, Unusable):
        raise
    except (GraeError, OSError):
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def tracked_scenes(
    scenes: Iterable[Scene], tracker: SharedTracker, workers: Workers, folder: Path | None
) -> Tracked:
    """Yield the tracks in order, from `folder` if it holds them, or else saved there first."""
    least_share = 0 if tracker.recipe.gains_from_groups else 1
    groups = workers.grouped(scenes, lambda one: max(len(one.detections) / _BOXES, least_share))

    def submitted() -> Iterator[tuple[list[_Entry], Task[list[SceneTracks]] | None]]:
        for index, group in enumerate(groups):
            files = (folder and folder / fingerprint([tracker.fingerprint, one]) for one in group)
            entries = [(one, file, _load(file)) for one, file in zip(group, files, strict=True)]
            # Until a scene is done there is no bar of scenes, and there may be only these.
            track = partial(tracker.track, show_frames=workers.is_here and not index)
            new = [scene for scene, _, saved in entries if not saved]
            yield entries, workers.submit(track, new) if new else None

    for entries, task in workers.ahead(submitted()):
        try:
            results = iter(task.result() if task else ())
        except WorkerLost as error:
            names = listing(repr(scene.name) for scene, _, saved in entries if not saved)
            raise WorkerLost(f"scene {names}: {error}") from None
        for scene, file, saved in entries:
            tracks = saved or next(results)
            if file and not saved:
                _save(file, tracks)
            yield scene, tracks


def _save(file: Path, tracks: SceneTracks) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)  # the output may be private
    save_arrays(file, _KIND, _VERSION, vars(tracks.boxes), {})
    counts = {key: value for key, value in vars(tracks).items() if key != "boxes"}
    Receipt(made_from=file.name, written=written_fingerprint(file), counts=counts).save(file)


def _load(file: Path | None) -> SceneTracks | None:
    if not (file and (receipt := finished(file, made_from=file.name))):
        return None
    columns, _ = load_arrays(file, _KIND, _VERSION)
    kind = Boxes if len(columns) == len(fields(Boxes)) else DetailedBoxes
    return SceneTracks(kind(**columns), **receipt.counts)
