import json
import re
from dataclasses import replace

import numpy as np
import pytest
from support import car, needs_waymo

from grae3dmot import evaluation
from grae3dmot.core.boxes import HARD, IGNORED, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.formats.waymo import CLASSES

VEHICLE = "OBJECT_TYPE_TYPE_VEHICLE_LEVEL_"


def scored(labels, tracks):
    """Rows are (frame, id, x), then flags, then for tracks a score."""

    def boxes(rows):
        rows = [(*row, *(0, 1.0)[len(row) - 3 :]) for row in sorted(rows)]
        frames, ids, places, flags, scores = zip(*rows, strict=True)
        return Boxes.of([car(x) for x in places], 0, scores, ids=ids, frames=frames, flags=flags)

    scene = Scene("s", "s", "s", CLASSES, np.arange(5))
    return evaluation.score(
        "waymo", [replace(scene, labels=boxes(labels))], [boxes(tracks)]
    ).summary


def test_a_hard_label_counts_at_level_1_only_when_matched():
    summary = scored([(0, 0, 0), (0, 1, 10, HARD), (0, 2, 20, HARD)], [(0, 0, 0), (0, 1, 10)])
    assert (summary[VEHICLE + "1"]["mota"], summary[VEHICLE + "2"]["mota"]) == pytest.approx(
        (1, 2 / 3)
    )


def test_the_last_match_is_kept_over_a_better_one_and_motp_is_one_minus_iou():
    labels = [(frame, 0, 0) for frame in range(4)]
    summary = scored(labels, [*((frame, 0, 0.5) for frame in range(4)), (2, 1, 0)])[VEHICLE + "2"]
    assert summary == pytest.approx(
        {"mota": 0.75, "motp": 0.2, "miss": 0, "mismatch": 0, "fp": 0.25}
    )


def test_taking_over_the_track_of_an_object_that_left_is_a_mismatch():
    assert (
        scored([(0, 0, 0), (1, 1, 10)], [(0, 0, 0), (1, 0, 10)])[VEHICLE + "2"]["mismatch"] == 0.5
    )


def test_no_label_zones_and_the_best_cutoff_spare_false_boxes():
    summary = scored([(0, 0, 0)], [(0, 0, 0, 0, 0.6), (0, 1, 10, IGNORED, 0.9), (0, 2, 20, 0, 0.5)])
    assert summary[VEHICLE + "2"]["mota"] == 1
    assert summary["RANGE_TYPE_VEHICLE_[30, 50)_LEVEL_2"]["mota"] == 0


@pytest.mark.parametrize(
    "case", ["perfect", "negative", "shift_switch", "missed_level2", "traffic"]
)
def test_every_line_of_the_official_tool(grae, real_data, case):
    stem = real_data / "waymo/metric_cases" / case
    ours = json.loads(
        grae(
            "evaluate",
            f"{stem}_pd.bin",
            "--dataset",
            "waymo",
            "--labels",
            f"{stem}_gt.bin",
            "--json",
        )
    )
    lines = stem.with_name(f"{case}_expected.txt").read_text().strip().splitlines()
    del ours["motion"]
    assert list(ours) == [line.partition(":")[0] for line in lines]
    for line, figures in zip(lines, ours.values(), strict=True):
        wanted = {
            key.lower(): float(value) for key, value in re.findall(r"\[([A-Za-z]+) (\S+)\]", line)
        }
        assert figures == pytest.approx(wanted, abs=1e-5), line


@needs_waymo
def test_the_official_package_reads_our_files_and_agrees_at_level_2(grae, mini, tmp_path):
    where = "--root", mini / "waymo/labels", "--split", "sim_val"
    grae("track", mini / "waymo/detections/simulated/sim_val.pkl", "-o", tmp_path / "t.bin", *where)
    ours, theirs = (
        json.loads(grae("evaluate", tmp_path / "t.bin", *where, "--json", *more))
        for more in ((), ("--official",))
    )
    assert list(theirs) == [name for name in ours if name.endswith("LEVEL_2")]
    assert theirs[VEHICLE + "2"]["mota"] > 0.5
    for name, figures in theirs.items():
        assert ours[name] == pytest.approx(figures, abs=1e-5), name
