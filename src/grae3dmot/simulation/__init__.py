"""A seeded simulator of traffic and of a detector that watches it."""

from grae3dmot.simulation.detector import detect
from grae3dmot.simulation.traffic import NUSCENES_KINDS, WAYMO_KINDS, simulate

__all__ = ["NUSCENES_KINDS", "WAYMO_KINDS", "detect", "simulate"]
