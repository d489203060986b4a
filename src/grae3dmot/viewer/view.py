"""Showing a track file: one scene as a clip or in Rerun, or all in the player."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.outputs import claim
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.files import add_detections, read_labelled
from grae3dmot.evaluation.names import object_name, track_name
from grae3dmot.formats import format_at, load_format
from grae3dmot.formats.source import Source
from grae3dmot.viewer.clips import CLIP, render
from grae3dmot.viewer.moments import Focus
from grae3dmot.viewer.player import PLAYER, address, write_player
from grae3dmot.viewer.player.overlay import add_labels, with_all_detections
from grae3dmot.viewer.recording import open_in_rerun

log = logging.getLogger(__name__)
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
    """Write a player or a clip to `output` or, without one, open Rerun.

    A clip that follows a `track` or a `labelled` object shows the boxes that a diagnosis scores.
    """
    reads, clip = (tracks, source.labels, source.poses, source.detections), None
    claimed = partial(claim, reads=reads, data_sets=[source.root], force=force)
    if output is not None and output.suffix.lower() in PLAYER.suffixes:
        page = claimed(output, PLAYER)
        scenes, found = _read_as_they_stand(dataset, tracks, source, scene_name)
        _focus(span_s, track, labelled, scenes[0], found[0])
        with page.writing() as path:
            write_player(
                path,
                scenes,
                found,
                title=tracks.absolute().name.encode(errors="replace").decode(),
                span_s=span_s,
                min_score=min_score,
                radius_m=radius_m,
                opens_at=address(scenes[0].name, None, track, labelled)
                if track or labelled
                else "",
            )
        return
    if output is not None:  # a message on a wrong ending names the player's too
        clip = claimed(output, replace(CLIP, suffixes=(*CLIP.suffixes, PLAYER.suffixes[0])))
    scenes, found = _read_scenes(dataset, tracks, source)
    index = _chosen(tracks, scenes, scene_name)[0]
    scene, boxes = scenes[index], found[index]
    if track is None and labelled is None:
        min_score = _USUAL_MIN_SCORE if min_score is None else min_score
    elif scene.labels is not None:
        scene, boxes = benchmark_of(dataset).as_scored(scene, boxes)
    if min_score is not None:
        boxes = boxes[boxes.scores >= min_score]
        scene.detections = scene.detections[scene.detections.scores >= min_score]
    focus = _focus(span_s, track, labelled, scene, boxes)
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


def _focus(
    span_s: tuple[float, float], track: str | None, labelled: str | None, scene: Scene, boxes: Boxes
) -> Focus:
    return Focus(
        span_s,
        _identity("track", track, scene, boxes, track_name),
        _identity("object", labelled, scene, scene.labels or Boxes.of(), object_name),
    )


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


def _chosen(tracks: Path, scenes: list[Scene], name: str | None) -> list[int]:
    """The index of the scene with this name or, without one, those of all."""
    names = [scene.name for scene in scenes]
    if not names or (name is not None and name not in names):
        raise GraeError(f"{tracks}: has no scene '{name or ''}'; it has {listing(names) or 'none'}")
    return list(range(len(names))) if name is None else [names.index(name)]


def _read_as_they_stand(
    dataset: str, tracks: Path, source: Source, name: str | None
) -> tuple[list[Scene], list[Boxes]]:
    """Read the chosen scenes on the tracks' own frames, with their detections and labels."""
    format_, alone = load_format(dataset), replace(source, detections=None, labels=None)
    role, results, _ = format_.read_boxes(tracks, alone)
    pairs = [(replace(scene, detections=Boxes.of()), boxes) for scene, boxes in results]
    if role == "detections":  # ids in a column such as `id` count only for the reader of tracks
        pairs = list(zip(*_read_scenes(dataset, tracks, alone), strict=True))
    chosen = _chosen(tracks, [scene for scene, _ in pairs], name)
    if (path := source.detections) is not None:
        detected = (format_at(path) or format_).read_boxes(path, source).results
        pairs = with_all_detections(pairs, detected, path)
    scenes = [pairs[index][0] for index in chosen]
    if (path := source.labels or source.root) is not None:
        try:
            add_labels(scenes, read_labelled(dataset, source), path)
        except GraeError as error:
            if source.labels is not None:
                raise
            log.warning("no labels are shown: %s", error)  # a split need not have any
    return scenes, [pairs[index][1] for index in chosen]


def _read_scenes(dataset: str, tracks: Path, source: Source) -> tuple[list[Scene], list[Boxes]]:
    """Read all scenes as a score does: on the frames of the labels, if there are any."""
    takes_a_file = "labels" in load_format(dataset).heeds.get("labels", ())
    alone = takes_a_file and source.root is None and source.labels is None
    if alone:  # the tracks themselves give the frames
        settings = source.settings.changed(
            {"label_topic": next(iter(source.settings.topics), None)}
        )
        source = replace(source, labels=tracks, settings=settings)
    labelled = list(load_format(dataset).read_scenes(replace(source, detections=None), True))
    scenes = [replace(scene) for scene in labelled]  # which the tracks may give more frames
    found = load_format(dataset).read_tracks(tracks, scenes, source)[0] if scenes else []
    if scenes and source.detections is not None:
        add_detections(dataset, source, labelled, scenes)
    return [replace(scene, labels=None) for scene in scenes] if alone else scenes, found
