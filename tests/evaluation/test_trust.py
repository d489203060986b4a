"""What the averages hide, against worked examples and a plain count of the same definitions."""

import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from grae3dmot import evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import Benchmark
from grae3dmot.evaluation.report import Report
from grae3dmot.simulation.mini import simulated_scenes

FILES = "tracks.csv", "--labels", "labels.csv", "--detections", "boxes.csv"
FOLDERS = "tracks", "--labels", "labels", "--detections", "boxes"
EGO_X = 5000.0


def box(frame, kind, name, x, y=0.0, score=0.9, vx=0.0, sequence="a"):
    row = {"sequence": sequence, "timestamp": frame / 10, "class": kind, "track_id": name}
    row |= {"score": score, "x": x, "y": y, "z": 1, "length": 4, "width": 2, "height": 1.6}
    return row | {"yaw": 0, "vx": vx, "vy": 0, "ego_x": EGO_X, "ego_y": 0, "ego_z": 0, "ego_yaw": 0}


def write(path, rows):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    names = [name for name in rows[0] if name != "track_id" or "boxes" not in str(path)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_worked_example_and_its_worst_cases(grae):
    """20 frames. The bus is detected as a truck, which no label is; clutter scores 0.2."""
    places = {"bus": 10, "pedestrian": -15, "car": 40}
    labels = [box(f, kind, kind, x) for f in range(20) for kind, x in places.items()]
    boxes = [row | {"class": row["class"].replace("bus", "truck"), "score": 0.7} for row in labels]
    boxes += [box(f, "car", "", 70, score=0.2) for f in range(20)]
    hidden = {"bus": range(4), "pedestrian": [5], "car": range(17, 20)}
    tracks = [
        box(f, kind, kind, x, vx=4.0 * (kind == "car" and f in (3, 12)))
        for f in range(20)
        for kind, x in places.items()
        if f not in hidden[kind]
    ]
    for name, rows in {"labels.csv": labels, "boxes.csv": boxes, "tracks.csv": tracks}.items():
        write(name, rows)
    # Rows that are 1 s old and not their label's last: 5 of the bus, 9 and 7 of the others.
    wanted = {"withheld": 100 * 8 / 60, "withheld_near": 100 * 5 / 40, "withheld_vru": 100 / 20}
    wanted |= {"blinks": 1000 / 52, "jolts": 1000 / 21, "strong_score": 0.7}
    scores = json.loads(grae("evaluate", *FILES, "--json"))
    assert scores.pop("trust") == pytest.approx(wanted)
    assert scores == json.loads(grae("evaluate", *FILES[:3], "--json"))
    found = json.loads(grae("diagnose", *FILES, "--json", "-o", "report.html"))
    assert found["trust"] == pytest.approx(wanted)
    cases = [(case["object"], case["rows"]) for case in found["withheld_cases"]]
    assert cases == [("bus", 4), ("pedestrian", 1)]
    for text in Path("report.html").read_text(), grae("diagnose", *FILES):
        assert text.index("10.0 m away and detected at 0.70") < text.index("cause alone")


def plain_figures(tracks, boxes, labels):
    def frames(rows):
        grouped = defaultdict(list)
        for row in rows:
            grouped[row["sequence"], row["timestamp"]].append(row)
        return grouped

    def apart(a, b):
        return np.hypot(a["x"] - b["x"], a["y"] - b["y"])

    def partners(truth, rows):
        gaps = np.array([[apart(a, b) for b in rows] for a in truth])
        pairs = zip(*linear_sum_assignment(np.where(gaps < 2, gaps - 6, 0)), strict=True)
        return {truth[i]["track_id"]: rows[j] for i, j in pairs if gaps[i, j] < 2}

    free, right, best = frames(labels), 0, (0, None)
    for count, one in enumerate(sorted(boxes, key=lambda row: -row["score"]), 1):
        own = free[one["sequence"], one["timestamp"]]
        if near := [(apart(one, b), k) for k, b in enumerate(own) if apart(one, b) < 2]:
            del own[min(near)[1]]
            right += 1
        best = max(best, (right / (count + len(labels)), one["score"]))
    strong, output = frames(row for row in boxes if row["score"] >= best[1]), frames(tracks)
    marks, lives = defaultdict(list), defaultdict(list)
    for key, truth in frames(labels).items():
        seen, found = partners(truth, strong[key]), partners(truth, output[key])
        for label in truth:
            row = found.get(label["track_id"])
            lives[key[0], label["track_id"]].append((label, row))
            among = {"": True, "_near": np.hypot(label["x"], label["y"]) < 20}
            for name, counts in (among | {"_vru": label["class"] == "bicycle"}).items():
                if counts and label["track_id"] in seen:
                    marks["withheld" + name].append(100 * (row is None))
    born = {(row["sequence"], row["track_id"]): row["timestamp"] for row in reversed(tracks)}
    for life in lives.values():
        last = None
        for n, (_, row) in enumerate(life):
            if row:
                back = last and last[1] == row["track_id"] and 1 < n - last[0] <= 10
                marks["blinks"].append(1000 * bool(back))
                last, age = (
                    (n, row["track_id"]),
                    row["timestamp"] - born[row["sequence"], row["track_id"]],
                )
                if 0 < n < len(life) - 1 and age >= 0.95:
                    speed = apart(life[n - 1][0], life[n + 1][0]) / 0.2
                    marks["jolts"].append(1000 * (abs(speed - abs(row["vx"])) > 3))
    return {name: np.mean(own) for name, own in marks.items()} | {"strong_score": best[1]}


def test_files_and_folders_equal_a_plain_count(grae):
    random, tables = np.random.default_rng(0), defaultdict(list)
    for sequence, kinds in {"a": ["car", "bicycle"], "b": ["car"], "c": ["bus", "car"]}.items():
        starts, speeds = random.uniform((5, -4), (25, 4), (12, 2)), random.uniform(0, 5, 12)
        for frame, n in np.ndindex(25, 12):
            kind, at = kinds[n % len(kinds)], starts[n] + (speeds[n] * frame / 10, 0)
            tables["labels"].append(box(frame, kind, f"o{n}", *at, sequence=sequence))
            for quality in (1.0, 0.6):
                place, score = at + random.normal(0, 0.5 / quality**3, 2), quality * random.random()
                guess = random.choice(["car", "bus", "bicycle"])
                tables["boxes"].append(box(frame, guess, "", *place, score, sequence=sequence))
            if random.random() < 0.8:
                place, speed = at + random.normal(0, 0.4, 2), speeds[n] + random.normal(0, 2)
                tables["tracks"].append(box(frame, kind, f"t{n}", *place, 0.9, speed, sequence))
    for name, rows in tables.items():
        write(f"{name}.csv", rows)
        for sequence in "abc":
            write(f"{name}/{sequence}.csv", [row for row in rows if row["sequence"] == sequence])
    wanted = plain_figures(tables["tracks"], tables["boxes"], tables["labels"])
    assert len(wanted) == 6 and min(wanted.values()) > 0
    for command in "evaluate", "diagnose":
        for given in FILES, FOLDERS:
            assert json.loads(grae(command, *given, "--json"))["trust"] == pytest.approx(wanted)


def test_without_detections_or_velocities_nothing_is_made_up():
    labels = Boxes.of([[1, 0, 0, 4, 2, 2, 0]] * 20, ids=0, frames=range(20))
    scene = Scene("a", "a", "a", ["car"], np.arange(20) * 100_000, labels=labels)
    figures = evaluation.score("table", [scene], [labels], detected=True).trust
    assert figures.pop("blinks") == 0 and np.isnan(list(figures.values())).all()


class RowCount(Benchmark):
    def count(self, scenes, tracks):
        return sum(map(len, tracks))

    def report(self, pool):
        return Report({}, {"rows": sum(part.counts for part in pool.parts)}, {})

    def resampled(self, scenes, tracks):
        raise NotImplementedError


def test_a_benchmark_from_outside_the_package_gets_the_shared_figures():
    scenes = [scene for scene, _ in simulated_scenes("nuscenes", 0, 2, 5, 5)]
    tracks = [scene.labels for scene in scenes]
    report = evaluation.score(RowCount(), scenes, tracks, map, detected=True)
    assert report.main_score == sum(map(len, tracks))
    assert (report.trust["withheld"], report.motion["heading_error"]) == (0, 0)
