"""Showing one scene of a track file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.outputs import claim
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.files import add_detections
from grae3dmot.evaluation.names import object_name, track_name
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.viewer.clips import CLIP, render
from grae3dmot.viewer.moments import Focus
from grae3dmot.viewer.recording import open_in_rerun

_USUAL_MIN_SCORE = 0.3


def view_file(
    dataset: str,
    tracks: Path,
    source: Source,
    output: Path | None,
    *,
    scene_name: str | None,
    span_s: tuple[float, float],
    track: str | None,
    labelled: str | None,
    min_score: float | None,
    radius_m: float | None,
    force: bool,
) -> None:
    """Write a clip to `output` or, without one, open Rerun.

    When it follows a `track` or a `labelled` object, it shows the boxes that a diagnosis scores.
    """
    reads, clip = (tracks, source.labels, source.poses, source.detections), None
    if output is not None:
        clip = claim(output, CLIP, reads=reads, data_sets=[source.root], force=force)
    scene, boxes = _read_scene(dataset, tracks, source, scene_name)
    if track is None and labelled is None:
        min_score = _USUAL_MIN_SCORE if min_score is None else min_score
    elif scene.labels is not None:
        scene, boxes = benchmark_of(dataset).as_scored(scene, boxes)
    if min_score is not None:
        boxes = boxes[boxes.scores >= min_score]
        scene.detections = scene.detections[scene.detections.scores >= min_score]
    focus = Focus(
        span_s,
        _identity("track", track, scene, boxes, track_name),
        _identity("object", labelled, scene, scene.labels or Boxes.of(), object_name),
    )
    if len(scene) and not focus.shows(scene.times_s).any():
        raise GraeError(
            f"{tracks}: no frame lies between --start and --end; "
            f"the scene runs from 0 to {scene.times_s[-1]:g} s"
        )
    if clip is None:
        open_in_rerun(scene, boxes, focus)
        return
    with clip.writing() as path:
        render(path, scene, boxes, radius_m, focus)


def _identity(
    what: str, name: str | None, scene: Scene, boxes: Boxes, name_of: Callable[[Scene, int], str]
) -> int | None:
    known = {name_of(scene, identity): identity for identity in np.unique(boxes.ids).tolist()}
    if name is not None and name not in known:
        raise GraeError(
            f"--{what}: scene {scene.name!r} shows no {what} {name!r}; "
            f"it shows {listing(map(repr, known)) or 'none'}"
        )
    return None if name is None else known[name]


def _read_scene(
    dataset: str, tracks: Path, source: Source, name: str | None
) -> tuple[Scene, Boxes]:
    takes_a_file = "labels" in load_format(dataset).heeds.get("labels", ())
    alone = takes_a_file and source.root is None and source.labels is None
    if alone:  # the tracks themselves give the frames
        settings = source.settings.changed(
            {"label_topic": next(iter(source.settings.topics), None)}
        )
        source = replace(source, labels=tracks, settings=settings)
    labelled = list(load_format(dataset).read_scenes(replace(source, detections=None), True))
    scenes = [replace(scene) for scene in labelled]  # which the tracks may give more frames
    names = [scene.name for scene in scenes]
    if not names or (name is not None and name not in names):
        raise GraeError(f"{tracks}: has no scene '{name or ''}'; it has {listing(names) or 'none'}")
    index = 0 if name is None else names.index(name)
    boxes = load_format(dataset).read_tracks(tracks, scenes, source)[0][index]
    if source.detections is not None:
        add_detections(dataset, source, labelled, scenes)
    return replace(scenes[index], labels=None) if alone else scenes[index], boxes
