"""Which rows of a table of tracks meet which labels."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import CommandFailed

from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

table = load_format("table")
HEADER = "timestamp,track_id,class,x,y,z,length,width,height,yaw"
TIMES = np.arange(20) / 10


def rows(times=TIMES, kind="car", identity=1, y=0, digits=6, more=""):
    """One object at 10 m/s."""
    return [f"{t:.{digits}f},{identity},{kind},{10 * t},{y},0.8,4.5,1.9,1.6,0{more}" for t in times]


@pytest.fixture
def save(tmp_path):
    def run(name, lines):
        header = [] if "track_id" in lines[0] else [HEADER]
        (tmp_path / name).write_text("\n".join(header + lines), encoding="utf-8")
        return tmp_path / name

    return run


@pytest.fixture
def score(grae, save):
    def run(tracks, labels, *options):
        files = save("tracks.csv", tracks), "--labels", save("labels.csv", labels)
        return json.loads(grae("evaluate", *files, "--json", *options))

    return run


def test_a_frame_without_label_rows_is_empty_unless_it_is_said_to_be_unlabelled(score):
    tracks = rows(np.arange(-10, 70) / 10)
    assert score(tracks, rows())["false_rows"] == 75
    assert score(tracks, rows(), "--unlabelled-frames", "skip")["hota"] == 100
    assert score(rows(), rows(np.delete(TIMES, [3, 4, 5, 9, 15])))["false_rows"] == 25


def test_labels_at_a_lower_regular_rate_are_scored_on_their_own_beat(score):
    assert score(rows(), rows(TIMES[::5]))["hota"] == 100
    assert score(rows(), rows(TIMES[::2]))["hota"] == 100
    assert score(rows(), rows(TIMES[::5]), "--unlabelled-frames", "empty")["false_rows"] == 80
    # Of eight beats, one is before the labels, one in a gap of theirs and two after them.
    assert score(rows(np.arange(40) / 10), rows([0.5, 1, 1.5, 2.5]))["false_rows"] == 50


@pytest.mark.parametrize("rate", [15, 30])
def test_times_pair_up_within_a_fraction_of_the_step(score, rate):
    times = np.arange(20) / rate
    assert score(rows(times), rows(times, digits=2))["hota"] == 100


def test_frame_numbers_pair_boxes_that_have_their_own_times(score):
    def numbered(lines):
        return [f"{HEADER},frame", *(f"{line},{frame}" for frame, line in enumerate(lines))]

    assert score(numbered(rows(TIMES + 0.05)), numbered(rows()))["false_rows"] == 0
    with pytest.raises(CommandFailed, match="shares no timestamp"):
        score(rows(TIMES + 0.05), rows())


@pytest.mark.parametrize(
    ("tracked", "labelled", "false_rows"),
    [
        (["vehicle"], ["car"], 0),
        (["Car"], ["REGULAR_VEHICLE"], 0),
        (["1.0"], ["1"], 0),
        (["car", "van"], ["car", "van"], 0),
        (["vehicle", "van"], ["car", "van"], 0),
        (["van", "car"], ["car", "van"], 100),
        (["car", "van"], ["car", "car"], 50),
        (["car", "tram"], ["car"], 50),
    ],
)
def test_synonyms_meet_but_classes_that_a_user_tells_apart_do_not(
    score, tracked, labelled, false_rows
):
    tracks, labels = (
        [row for i, kind in enumerate(kinds) for row in rows(kind=kind, identity=i, y=10 * i)]
        for kinds in (tracked, labelled)
    )
    assert score(tracks, labels)["false_rows"] == false_rows


def test_only_one_file_has_the_egos_columns(score):
    posed = [f"{HEADER},ego_x,ego_y,ego_z,ego_yaw", *rows(more=",0,900,0,0")]
    for files in ((posed, rows()), (rows(), posed)):
        with pytest.raises(CommandFailed, match=r"only one has the ego's columns.*--box-frame"):
            score(*files)
        assert score(*files, "--box-frame", "world")["hota"] == 100
    assert score(posed, rows(y=900))["hota"] == 100


def test_files_with_other_frames_and_classes_are_compared(grae, save):
    first, labels = save("a.csv", rows(np.arange(40) / 10)), save("labels.csv", rows())
    second = save("b.csv", rows() + rows(TIMES[:5], "tram", 2))
    found = json.loads(grae("compare", first, second, "--labels", labels, "--json"))
    assert [found["metrics"]["false_rows"][side] for side in "ab"] == [50, 20]


def test_training_sees_detections_on_the_labels_beat_and_in_their_classes(save):
    boxes = save("boxes.csv", rows(np.arange(30) / 10, "vehicle") + rows(kind="tram", y=9))
    boxes.write_text(boxes.read_text().replace("track_id", "score"))
    source = Source(detections=boxes, labels=save("labels.csv", rows(TIMES[::5])))
    (scene,) = table.read_scenes(source, True)
    assert (scene.class_names, scene.times_s.tolist()) == (["car"], [0, 0.5, 1, 1.5, 2, 2.5])
    assert scene.detections.xy[:, 0].tolist() == [0, 5, 10, 15, 20, 25]
    assert scene.labels.frames.tolist() == [0, 1, 2, 3]


def test_scores_are_printed_in_any_locale(save):
    path = save("both.csv", rows(kind="vélo"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "grae3dmot", "evaluate", path, "--labels", path]
    assert b"HOTA" in subprocess.check_output(command, env=os.environ | ascii_only).upper()
