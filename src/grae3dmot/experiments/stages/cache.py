"""The cache stage: the training scenes, filtered and with identities and neighbours."""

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
    """Build data set `name`'s graph cache from all of its extracted training scenes."""
    data, extracted = parameters.dataset(name), OUTPUTS / name / TRAIN_SCENES
    output = claim(OUTPUTS / name / CACHE, STAGE_FOLDER, data_sets=parameters.data_paths)
    listed = extracted / SOURCES_FILE  # release 0.3.0 wrote none, and had only the detectors
    sources = read_json(listed, list[str]) if listed.exists() else data.detectors
    scenes = ((source, scene) for source in sources for scene in scenes_in(extracted / source))
    with output.writing() as folder:
        build_cache(folder, data.format, progress(scenes, "caching"), parameters.cache)
