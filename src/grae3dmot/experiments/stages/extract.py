"""The extract stage: native files become scenes in our one convention."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from grae3dmot.core.boxes import NO_HEIGHT
from grae3dmot.core.io.files import to_json, write_text
from grae3dmot.core.io.outputs import claim
from grae3dmot.core.scene import Meta, Scene
from grae3dmot.experiments.data_settings import DataFiles, DataParameters, FurtherSimulated
from grae3dmot.experiments.folders import (
    EVAL_SCENES,
    OUTPUTS,
    SOURCES_FILE,
    STAGE_FOLDER,
    TRAIN_SCENES,
)
from grae3dmot.formats import load_format
from grae3dmot.formats.sensors import on_own_clocks
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.jobs.progress import progress

log = logging.getLogger(__name__)


def extract(parameters: DataParameters, name: str) -> None:
    """Save the scenes of both splits. A failure leaves the earlier ones as they were."""
    data = parameters.dataset(name)
    train, evaluated = (
        claim(OUTPUTS / name / part, STAGE_FOLDER, data_sets=parameters.data_paths)
        for part in (TRAIN_SCENES, EVAL_SCENES)
    )
    # Every file is looked for before the first one is read.
    sources = dict(training_sources(parameters, name))
    source = data.source(data.eval_split, data.detectors[0], parameters.extract)
    with train.writing() as train_folder, evaluated.writing() as eval_folder:
        for label, scenes in sources.items():
            _save(progress(scenes, f"{label} for training"), train_folder / label)
        write_text(train_folder / SOURCES_FILE, to_json(list(sources)))
        scenes = load_format(data.format).read_scenes(source, False)
        _save(progress(scenes, f"{data.detectors[0]} {data.eval_split}"), eval_folder)


def training_sources(
    parameters: DataParameters, name: str
) -> Iterator[tuple[str, Iterator[Scene]]]:
    """Yield each source's name and labelled scenes, the data set's own detectors first."""
    data = parameters.dataset(name)
    yield from _detected(data, "", parameters.extract)
    for item in data.also_train_on:
        if isinstance(item, FurtherSimulated):
            from grae3dmot.simulation.drives import drive_scenes
            from grae3dmot.simulation.practice import practice_scenes

            scenes = {"practice": practice_scenes, "drives": drive_scenes}[item.kind]
            yield item.name, scenes(item.seed, item.scenes)
        else:
            sources = _detected(item, f"{item.name}/", item.extract or parameters.extract)
            for label, read in sources:
                yield label, read if item.label_heights else map(_without_heights, read)


def _without_heights(scene: Scene) -> Scene:
    assert scene.labels is not None
    scene.labels.flags |= NO_HEIGHT
    return scene


def _detected(
    files: DataFiles, prefix: str, settings: ReadSettings
) -> Iterator[tuple[str, Iterator[Scene]]]:
    for detector in files.detectors:
        source = files.source(files.train_split, detector, settings)
        scenes = _by_sensor(load_format(files.format).read_scenes(source, True))
        stated: Meta = {"terms": files.terms or load_format(files.format).terms}
        yield prefix + detector, (replace(scene, meta=scene.meta | stated) for scene in scenes)


def _by_sensor(scenes: Iterable[Scene]) -> Iterator[Scene]:
    """The network tracks each sensor alone, so each gives a scene.

    It keeps the labels outside the sensor's view: no loss asks for a track on them, and a track
    that leaves the view with its object is still right.
    """
    for scene in scenes:
        parts = on_own_clocks(scene) if scene.sensor_names else {"": scene}
        for name in (name for name in scene.sensor_names if name not in parts):
            log.warning("scene %r: sensor %r has no labelled frame; left out", scene.name, name)
        yield from parts.values()


def _save(scenes: Iterable[Scene], folder: Path) -> None:
    for index, scene in enumerate(scenes):
        scene.save(folder / f"{index:05d}.safetensors")
