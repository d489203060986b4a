"""Several sensors: each is tracked alone, and their tracks are fused (`rig.py`, `fusion.py`).

So each sensor keeps its own score calibration, noise, rate and misses. The fusion reads only each
sensor's latest frame, and remembers nothing of the others but ids. A late frame needs no replay.

1. Each sensor's tracks are moved to the present, as its views (`views.py`).
2. The views of one object make a group (`grouping.py`).
3. A sensor that has a view of the object, or covers its place (`coverage.py`), has a say
   (`cues.py`).
4. The says make one box (`combining.py`) and one confidence (`confidence.py`).
5. The object keeps the id under which its views have been output (`identities.py`).
"""
