"""Sets the mini split's floors a little below the scores of the last `dvc repro`."""

import json
from pathlib import Path

MAIN_SCORES = {"nuscenes": "amota", "waymo": "mota"}
MARGIN = 0.02  # another CPU rounds otherwise, and trains other weights

floors = {}
for name, metric in MAIN_SCORES.items():
    scores = json.loads(Path("outputs", name, "metrics.json").read_text())
    floors[name] = {tracker: round(own[metric] - MARGIN, 2) for tracker, own in scores.items()}
Path(__file__).with_name("mini_floors.json").write_text(json.dumps(floors, indent=2) + "\n")
