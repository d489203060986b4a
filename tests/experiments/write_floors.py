"""Raises the mini split's floors to a little below the scores of the last `dvc repro`.

python tests/experiments/write_floors.py [--lower]

A score below its floor is an error, and changes nothing. With --lower the floors follow it down.
"""

import json
import sys
from pathlib import Path

FILE = Path("tests/experiments/mini_floors.json")
MAIN_SCORES = {"nuscenes": "amota", "waymo": "mota"}
MARGIN = 0.02  # another CPU rounds otherwise, and trains other weights

earlier = {} if "--lower" in sys.argv else json.loads(FILE.read_text())
floors, fallen = {}, []
for name, metric in MAIN_SCORES.items():
    floors[name] = dict(earlier.get(name, {}))
    for tracker, scores in json.loads(Path("outputs", name, "metrics.json").read_text()).items():
        floor, score = floors[name].get(tracker, 0), scores[metric]
        floors[name][tracker] = max(floor, round(score - MARGIN, 2))
        if score < floor:
            fallen.append(f"{tracker} has {metric} {score} on {name}, below its floor of {floor}")
if fallen:
    sys.exit("\n".join([*fallen, "If that is intended, run make refresh LOWER=yes"]))
FILE.write_text(json.dumps(floors, indent=2) + "\n")
