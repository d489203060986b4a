"""The benchmark that the tests' trainings validate on."""

from functools import partial

from grae3dmot import evaluation
from grae3dmot.formats import load_format
from grae3dmot.training.module import Validation

NUSCENES = Validation(load_format("nuscenes").rules, partial(evaluation.score, "nuscenes"))
