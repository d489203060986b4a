"""The last line of `grae track` counts what the files hold, in every format."""

import json
import pickle
import re

import numpy as np

from grae3dmot import track
from grae3dmot.cli.track import tally_text
from grae3dmot.formats.source import Source
from grae3dmot.formats.waymo.objects import read_objects

CALIBRATION = """P2: 700 0 600 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
Tr_imu_to_velo: 1 0 0 0 0 1 0 0 0 0 1 0
"""


def closing_line(dataset, source, path):
    files = {"dataset": dataset, "root": source.root, "split": source.split}
    tally = track(source.detections, path, model="kalman", all_tracks=True, **files)
    line = tally_text(tally, "--all-tracks")
    assert "other reasons" not in line
    return line


def test_nuscenes_counts_its_cap_and_the_classes_that_it_does_not_track(mini, tmp_path):
    file = json.loads((mini / "nuscenes/detections/simulated/sim_val.json").read_text())
    token, (box, *_) = next(iter(file["results"].items()))
    x, y, z = box["translation"]
    crowd = [
        box
        | {"translation": [x + 3 * (n % 24), y + 3 * (n // 24), z], "size": [0.6, 0.7, 1.7]}
        | {"detection_name": "pedestrian" if n < 520 else "barrier", "detection_score": 0.9}
        for n in range(527)
    ]
    file["results"] = {other: crowd if other == token else [] for other in file["results"]}
    (tmp_path / "boxes.json").write_text(json.dumps(file))
    source = Source(mini / "nuscenes", "sim_val", tmp_path / "boxes.json")
    line = closing_line("nuscenes", source, tmp_path / "t.json")

    results = json.loads((tmp_path / "t.json").read_text())["results"]
    rows = [row for sample in results.values() for row in sample]
    assert f": {len({row['tracking_id'] for row in rows})} tracks in" in line
    assert f"; {len(rows)} rows, {len(rows) - 500} of them predictions; " in line
    assert re.search(r"; \d+ more rows are beyond the best 500 of their frame and not", line)
    assert line.endswith(
        "27 of 527 detections left out: 7 of classes that the benchmark doesn't track, "
        "20 in the rows not written"
    )


def test_kitti_counts_only_the_tracks_that_the_camera_sees(tmp_path):
    for name, text in {
        "training/calib/0000.txt": CALIBRATION,
        "training/evaluate_tracking.seqmap.one": "0000 empty 000000 000004\n",
        "boxes/0000.txt": "".join(
            f"{frame} {kind} -1 -1 0 0 0 50 50 1.5 1.6 4 {x} 1.6 {z} 0 0.9\n"
            for frame in range(4)
            for kind, x, z in (("Car", 0, 20), ("Car", 0, -20), ("Tram", 5, 30))
        ),
    }.items():
        (tmp_path / "kitti" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "kitti" / name).write_text(text)
    source = Source(tmp_path / "kitti", "one", tmp_path / "kitti/boxes")
    assert closing_line("kitti", source, tmp_path / "t").endswith(
        ": 1 tracks in 4 frames; 4 rows, 0 of them predictions; 4 more rows are out of the "
        "camera's view and not written; 8 of 12 detections left out: 4 of classes that the "
        "benchmark doesn't track, 4 in the rows not written"
    )
    assert len((tmp_path / "t/0000.txt").read_text().splitlines()) == 4


def test_waymo_counts_its_signs(mini, tmp_path):
    entries = pickle.loads((mini / "waymo/detections/simulated/sim_val.pkl").read_bytes())
    signs = len(entries[0]["name"])
    entries[0]["name"] = np.array(["Sign"] * signs)
    (tmp_path / "boxes.pkl").write_bytes(pickle.dumps(entries))
    source = Source(mini / "waymo/labels", "sim_val", tmp_path / "boxes.pkl")
    line = closing_line("waymo", source, tmp_path / "t.bin")

    rows = sum(len(segment.boxes) for segment in read_objects(tmp_path / "t.bin").values())
    given = sum(len(entry["name"]) for entry in entries)
    assert f"; {rows} rows, " in line
    assert f" of {given} detections left out: {signs} of classes that" in line
