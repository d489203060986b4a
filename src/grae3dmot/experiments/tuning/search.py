"""The search itself: Optuna proposes rules, and the bench scores those that are not on record."""

import logging
import math
import warnings
from dataclasses import dataclass

import numpy as np
import optuna

from grae3dmot.evaluation.cells import cell
from grae3dmot.experiments.tuning.record import SearchLog
from grae3dmot.experiments.tuning.space import Rules, Space, near, with_tuned
from grae3dmot.experiments.tuning.trials import Bench, Figures
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)
# Trials are proposed this many at a time, whatever the number of cores. So the same seed always
# gives the same search, and one that was cut off resumes by replaying the scores on record.
_BATCH = 4
# The defaults are good, and random points are not, so the first trials stay near them.
_OPENING = 12


@dataclass
class Trial:
    """A trial is one set of rules, with its figures on the searched sequences."""

    number: int  # the first is 1, and has the defaults
    rules: Rules
    figures: Figures

    @property
    def score(self) -> float:
        """This is the figure to maximise. An undefined one counts as the worst."""
        score = next(iter(self.figures.values()))
        return -math.inf if math.isnan(score) else score


def search(
    bench: Bench,
    defaults: Rules,
    space: Space,
    fixed: Rules,
    record: SearchLog,
    workers: Workers,
    count: int,
    seed: int,
) -> list[Trial]:
    """Score `count` trials in `space`, the defaults first, and return them in order."""
    study, trials = _study(defaults, space, seed), list[Trial]()
    for first in range(1, count + 1, _BATCH):
        asked = {n: study.ask(space) for n in range(first, min(first + _BATCH, count + 1))}
        tuned = {n: {} if n == 1 else _tidied(asked[n].params) for n in asked}
        rules = {n: with_tuned(defaults, tuned[n], fixed) for n in asked}
        known = {n: figures for n in asked if (figures := record.figures(n, rules[n]))}
        tracks = bench.track([rules[n] for n in asked if n not in known], workers)
        scored = workers.map(bench.figures, tracks)
        for number, proposal in asked.items():
            trial = Trial(number, rules[number], known.get(number) or next(scored))
            trials.append(trial)
            study.tell(proposal, trial.score)
            if number not in known:
                record.add_trial(number, trial.rules, trial.figures)
                _show(trials, count)
    return trials


def best_of(trials: list[Trial]) -> Trial:
    """The earliest wins a tie, so the defaults do."""
    return max(trials, key=lambda trial: trial.score)


def _study(defaults: Rules, space: Space, seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings(action="ignore"):  # before Optuna 5, these are "experimental"
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, multivariate=True, constant_liar=True, seed=seed
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    rng = np.random.default_rng(seed)
    for index in range(_OPENING):
        study.enqueue_trial(near(defaults, space, rng if index else None))
    return study


def _tidied(rules: Rules) -> Rules:
    """Steps of 0.01 add up to numbers such as 0.35000000000000003."""
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in rules.items()}


def _show(trials: list[Trial], count: int) -> None:
    name = next(iter(trials[0].figures))
    scores = (cell(name, trial.figures[name]) for trial in (trials[-1], best_of(trials), trials[0]))
    message = "trial %d of %d: %s %s (best %s, defaults %s)"
    log.info(message, len(trials), count, name, *scores, extra=EVERY_TIME)
