"""The cache stage: the training scenes, filtered and with identities and neighbours."""

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_json
from grae3dmot.core.io.outputs import claim
from grae3dmot.experiments.folders import (
    CACHE,
    OUTPUTS,
    SOURCES_FILE,
    STAGE_FOLDER,
    TRAIN_SCENES,
    scenes_in,
)
from grae3dmot.experiments.params import Parameters
from grae3dmot.jobs.progress import progress
from grae3dmot.training.data.cache import build_cache


def cache(parameters: Parameters, name: str) -> None:
    dataset, extracted = parameters.dataset(name).format, OUTPUTS / name / TRAIN_SCENES
    output = claim(OUTPUTS / name / CACHE, STAGE_FOLDER, data_sets=parameters.data_paths)
    if not (extracted / SOURCES_FILE).exists():
        raise GraeError(f"{extracted}: has no {SOURCES_FILE}; run the extract stage first")
    sources = read_json(extracted / SOURCES_FILE, list[str])
    scenes = ((source, scene) for source in sources for scene in scenes_in(extracted / source))
    with output.writing() as folder:
        build_cache(folder, dataset, progress(scenes, "caching"), parameters.cache)
