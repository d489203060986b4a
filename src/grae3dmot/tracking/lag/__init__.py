"""Tracking with a chosen delay: a frame's tracks are revised by the frames that follow it.

1. The online tracker runs once, and a window keeps its last few seconds of tracks (`window.py`).
2. When a frame is due, the offline mode's smoother gives each track a first path (`lives.py`).
3. Each track gets features (`features.py`) and several proposals for its box (`proposals.py`).
4. Small networks score the track and mix the proposals (`reviser.py`).
5. The likely tracks are output, and those that the floor lifts (`output.py`).
"""
