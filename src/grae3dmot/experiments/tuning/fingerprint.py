"""What a trial's score depends on, so that a changed input is never taken as done."""

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.fingerprints import fingerprint
from grae3dmot.experiments.tuning.trials import Bench
from grae3dmot.jobs.trackers import TrackerRecipe, recipe_fingerprint


def bench_fingerprint(bench: Bench, default_tracks: list[Boxes]) -> str:
    """Hash the boxes as they were read, the model and our code, but no file's name or date.

    The default tracks stand in for whatever else an associator of the user's own reads.
    """
    tracker = recipe_fingerprint(TrackerRecipe(bench.dataset, bench.model))
    return fingerprint([tracker, bench.source.settings, bench.sequences, default_tracks])
