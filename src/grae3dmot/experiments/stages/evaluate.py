"""The evaluate stage: each tracker's scores, for DVC and MLflow."""

import logging

from grae3dmot.core.io.files import to_json, write_text
from grae3dmot.experiments.folders import MODEL, OUTPUTS, TRACKS, tracks_path
from grae3dmot.experiments.params import Parameters
from grae3dmot.experiments.results import Results, write_scores

log = logging.getLogger(__name__)


def evaluate(parameters: Parameters, name: str) -> None:
    """Score the model's and the baselines' tracks, if the split has labels."""
    folder = OUTPUTS / name
    results, scores, keys = Results(parameters, name), {}, {}
    if not results.scenes:
        log.info(
            "%s has no labels, so the pipeline ends at %s",
            results.data.eval_split,
            folder / TRACKS,
        )
    for tracker in (MODEL, *parameters.track.baselines) if results.scenes else ():
        path = tracks_path(folder / TRACKS, results.data.format, tracker)
        found = results.score(path)
        label = found.labelled(parameters.preset if tracker == MODEL else tracker)
        scores[label] = found
        source = folder / MODEL if tracker == MODEL else tracker
        keys[label] = results.log(label, source, path, scores[label])
    write_scores(folder, scores)
    # Git has the scores but not this file, so the stage runs in a clone whose MLflow lacks them.
    write_text(folder / "results.json", to_json(keys))
