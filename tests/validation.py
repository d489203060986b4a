"""The benchmark that the tests' trainings validate on."""

from functools import partial

from grae3dmot import evaluation
from grae3dmot.formats.profiles import PROFILES
from grae3dmot.training.module import Validation

NUSCENES = Validation(PROFILES["nuscenes"].rules, partial(evaluation.score, "nuscenes"))
