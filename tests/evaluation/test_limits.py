"""Crowds are scored or refused at once, and tracks of mixed settings are not pooled unasked."""

import json

import numpy as np
import pytest
from support import CommandFailed

from grae3dmot import GraeError, evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.metrics import clear, hota
from grae3dmot.evaluation.metrics.groups import check_crowding


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def crowd(count, side_m, seed, frames=1):
    random = np.random.default_rng(seed)
    geometry = np.tile([0, 0, 1, 0.6, 0.6, 1.7, 0], (count * frames, 1))
    geometry[:, :2] = random.uniform(0, side_m, (len(geometry), 2))
    frame, ids = np.divmod(np.arange(len(geometry)), count)
    return Boxes.of(geometry, scores=random.random(len(ids)), ids=ids, frames=frame)


def labelled(labels):
    times_us = np.arange(labels.frames.max() + 1) * 100_000
    return Scene("a", "a", "a", ["pedestrian"], times_us, labels=labels)


def write(path, boxes, with_ids=True):
    path.parent.mkdir(exist_ok=True)
    header = "timestamp,class,score,x,y,z,length,width,height,yaw" + ",track_id" * with_ids
    rows = [
        ",".join(map(str, [frame / 10, "pedestrian", 0.9, *box, *[name] * with_ids]))
        for frame, box, name in zip(boxes.frames, boxes.geometry, boxes.ids, strict=True)
    ]
    path.write_text("\n".join([header, *rows]))


@pytest.mark.parametrize("command", ["evaluate", "diagnose"])
def test_a_pile_of_boxes_is_refused(grae, tmp_path, command):
    write(tmp_path / "pile.csv", crowd(3000, 5, 0))
    with pytest.raises(CommandFailed, match=r"pile\.csv: frame 0 is too crowded.*limit is 150,000"):
        grae(command, "pile.csv", "--labels", "pile.csv")


def test_the_limit_is_25_pairs_for_each_box():
    check_crowding("t", labelled(crowd(50, 1, 0)), crowd(50, 1, 1))
    check_crowding("t", labelled(crowd(20, 1, 0)), crowd(3000, 1, 1))
    with pytest.raises(GraeError, match="2,550 pairs"):
        check_crowding("t", labelled(crowd(50, 1, 0)), crowd(51, 1, 1))


def test_a_crowd_scores_alike_with_and_without_matrices(monkeypatch):
    scenes, tracks = [labelled(crowd(60, 12, 0, 3))], [crowd(70, 12, 1, 3)]
    wanted = evaluation.score("table", scenes, tracks).overall
    for module in hota, clear:
        monkeypatch.setattr(module, "MOST_DENSE_COSTS", 0)
    monkeypatch.setattr(clear, "_PAIRS_AT_ONCE", 1000)
    assert evaluation.score("table", scenes, tracks).overall == pytest.approx(wanted)
    assert wanted["hota"] > 0 and wanted["tp"] > 0


@pytest.mark.parametrize(
    "other", [("--model", "kalman", "--set", "nms_iou=0.9"), ("--model", "open")]
)
def test_a_folder_of_mixed_settings_is_pooled_only_when_asked(grae, tmp_path, other):
    one = Boxes.of([[5, 0, 1, 0.6, 0.6, 1.7, 0]] * 9, ids=0, frames=range(9))
    for name in "ab":
        write(tmp_path / f"drives/{name}.csv", one, with_ids=False)
        write(tmp_path / f"labels/{name}.csv", one)
    grae("track", "drives", "-o", "out/", "--model", "kalman")
    assert json.loads(grae("evaluate", "out", "--labels", "labels", "--json"))["hota"] > 50
    grae("track", "drives/b.csv", "-o", "out/b.csv", *other)
    for command in "evaluate", "diagnose":
        with pytest.raises(CommandFailed, match=r"2 different models.*a\.csv; .*b\.csv"):
            grae(command, "out", "--labels", "labels")
        pooled = grae(command, "out", "--labels", "labels", "--json", "--allow-mixed")
        assert json.loads(pooled)["hota"] > 50
