"""The evaluate stage: each tracker's scores, for DVC and MLflow."""

import logging

from grae3dmot.pipeline.folders import MODEL, OUTPUTS, TRACKS, tracks_path
from grae3dmot.pipeline.params import Parameters
from grae3dmot.pipeline.results import Results, write_scores

log = logging.getLogger(__name__)


def evaluate(parameters: Parameters, name: str) -> None:
    folder = OUTPUTS / name
    results, scores = Results(parameters, name), {}
    if not results.scenes:
        log.info(
            "%s has no labels, so the pipeline ends at %s",
            results.data.eval_split,
            folder / TRACKS,
        )
    for tracker in (MODEL, *parameters.track.baselines) if results.scenes else ():
        path = tracks_path(folder / TRACKS, results.data.format, tracker)
        label = parameters.preset if tracker == MODEL else tracker
        scores[label] = results.score(path)
        results.log(label, folder / MODEL if tracker == MODEL else tracker, path, scores[label])
    write_scores(folder, scores)
