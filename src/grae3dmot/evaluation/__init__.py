"""Scores of tracks: metrics, the benchmarks that combine them, comparisons and diagnoses."""

from grae3dmot.evaluation.scoring import resampled, score

__all__ = ["resampled", "score"]
