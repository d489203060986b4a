"""Tracking a whole recording, with later frames as well. `tracker.py` lists the steps."""
