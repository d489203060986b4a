"""Tracking a whole recording with hindsight. `tracker.py` lists the steps."""
