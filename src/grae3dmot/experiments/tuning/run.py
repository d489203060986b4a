"""From detections and labels to a settings file."""

import logging
from dataclasses import replace
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import write_text
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.compare import Difference, differences
from grae3dmot.experiments.runs import digest
from grae3dmot.experiments.tuning.classes import with_class_thresholds
from grae3dmot.experiments.tuning.fingerprint import bench_fingerprint
from grae3dmot.experiments.tuning.record import SearchLog
from grae3dmot.experiments.tuning.search import best_of, search
from grae3dmot.experiments.tuning.sequences import halves, read_sequences
from grae3dmot.experiments.tuning.space import Rules, space_for
from grae3dmot.experiments.tuning.trials import Bench
from grae3dmot.experiments.tuning.verdict import SETTINGS_FILE, Verdict
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.jobs.models import model_source
from grae3dmot.jobs.options import as_text
from grae3dmot.jobs.track_files import claim_beside
from grae3dmot.jobs.trackers import TrackerRecipe
from grae3dmot.jobs.workers import core_count, started
from grae3dmot.tracking.settings import TrackerSettings, laid_over
from grae3dmot.tracking.settings_file import read_rules, say_absent_classes

log = logging.getLogger(__name__)


def tune(
    dataset: str,
    source: Source,
    path: Path,
    *,
    model: str | None = None,
    settings: Path | None = None,
    fixed: Rules | None = None,
    trials: int = 50,
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
) -> Verdict:
    """Search the rules that are not `fixed`, and write those to use into `path`.

    The defaults are the model's rules on this data set, with any of the `settings` file.
    """
    benchmark_of(dataset).check_installed()
    model, fixed = model or load_format(dataset).model, fixed or {}
    output = claim_beside(path, SETTINGS_FILE, dataset, source, model, settings, force)
    given = laid_over(read_rules(settings) if settings else {}, fixed)
    with model_source(model) as found, started(workers or core_count()) as pool:
        tracker = TrackerRecipe(dataset, found, given).build()
        defaults = tracker.settings.model_dump(include=set(TrackerSettings.model_fields))
        if not (space := space_for(tracker, dataset, fixed)):
            raise GraeError("--set fixes every rule, so there is nothing to search")
        sequences = read_sequences(dataset, source, tracker.trained_on)
        say_absent_classes(given, (name for s in sequences for name in s.detected.class_names))
        searched, held_out = halves(sequences, seed)
        log.info("searching on %d sequences, with %d held out", len(searched), len(held_out))
        # Here and not in every worker, the kernels are compiled and the tracker has its say.
        tracker.track_scene(searched[0].detected)

        whole = Bench(dataset, source, found, searched + held_out)
        (default_tracks,) = whole.track([defaults], pool)
        whole.check(default_tracks)
        name = as_text(Path(model).name)
        about = {"dataset": dataset, "model": name, "seed": seed, "fixed": fixed}
        key = digest([bench_fingerprint(whole, default_tracks), defaults, list(space), seed])
        record = SearchLog(key, f"{name} on {as_text(Path(str(source.detections)).name)}", about)
        if len(record):
            log.info("resuming: %d trials are on record in MLflow", len(record))
        bench, judge = replace(whole, sequences=searched), replace(whole, sequences=held_out)
        tried = search(bench, defaults, space, fixed, record, pool, trials, seed)
        best = best_of(tried)
        metric = next(iter(best.figures))

        def gain(before: Rules, after: Rules) -> Difference:
            a, b = map(judge.resampled, judge.track([before, after], pool))
            return differences(a, b, len(held_out), seed=seed)[metric]

        gap = gain(defaults, best.rules)
        winner = best.rules if gap.low > 0 else defaults
        if (rules := with_class_thresholds(bench, winner, fixed, gain, pool)) != winner:
            best = replace(best, rules=rules, figures=bench.figures(bench.track([rules], pool)[0]))
            gap = gain(defaults, rules)
    verdict = Verdict(
        name,
        metric,
        trials,
        [sequence.detected.name for sequence in searched],
        [sequence.detected.name for sequence in held_out],
        defaults,
        best.rules,
        (tried[0].figures[metric], best.figures[metric]),
        gap,
    )
    with output.writing() as place:
        write_text(place, verdict.as_yaml())
    record.add_result(verdict)
    return verdict
