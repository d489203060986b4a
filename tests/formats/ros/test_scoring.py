import json

import pytest
from bags import (
    AUTOWARE,
    VISION,
    at,
    boxes,
    detection,
    driving,
    parked,
    scene_entries,
    tf,
    write_bag,
)
from PIL import Image
from support import REPOSITORY, CommandFailed

from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

table = load_format("table")
BOXES, LABELS = REPOSITORY / "examples/boxes.csv", REPOSITORY / "examples/labels.csv"


def figures(grae, tracks, labels, *options):
    scores = json.loads(grae("evaluate", tracks, "--labels", labels, "--json", *options))
    return scores["hota"], scores["idf1"], scores["switches"]


def test_bags_and_tables_score_alike(grae, tmp_path):
    (detected,) = table.read_scenes(Source(detections=BOXES), False)
    (labelled,) = table.read_scenes(Source(labels=LABELS), True)
    truth = scene_entries(labelled, VISION, labels=True, topic="/truth")
    drive = write_bag(tmp_path / "drive.mcap", scene_entries(detected, AUTOWARE) + truth)
    grae("track", BOXES, "-o", tmp_path / "tracks.csv")
    grae("track", drive, "-o", tmp_path / "tracks", "--topic", "/detections")
    expected = figures(grae, tmp_path / "tracks.csv", LABELS)
    assert expected[0] > 50
    for tracks, labels in (("tracks", LABELS), ("tracks", drive), ("tracks.csv", drive)):
        topic = ["--topic", "/detections"] * (tracks != "tracks.csv")  # a table has no topic
        found = figures(grae, tmp_path / tracks, labels, *topic)
        assert found == pytest.approx(expected, abs=0.01)


def test_tracks_are_moved_into_the_labels_frame(grae, said, tmp_path):
    times = [k / 10 for k in range(20)]
    located = [tf(at(t), "map", "odom", (100, 0, 0)) for t in times]
    car = [detection((150, 3, 0.8), id="a")]
    truth = [boxes(at(t), car, "map", topic="/truth") for t in times]
    drive = write_bag(tmp_path / "drive.mcap", driving(0, 2) + parked(times) + located + truth)
    grae("track", drive, "-o", tmp_path / "tracks.mcap", "--topic", "/detections", "--all-tracks")
    assert figures(grae, tmp_path / "tracks.mcap", drive) == pytest.approx((100, 100, 0))
    assert not any("no effect" in line for line in said)
    figures(grae, tmp_path / "tracks.mcap", drive, "--topic", "/detections")
    assert sum("tracks.mcap: --topic has no effect on this file" in line for line in said) == 1
    with pytest.raises(CommandFailed, match="a box has no id, so this topic cannot hold labels"):
        figures(grae, tmp_path / "tracks.mcap", drive, "--label-topic", "/detections")


def test_a_bag_is_drawn(grae, tmp_path):
    drive = write_bag(tmp_path / "drive.mcap", driving(0, 1) + parked([0, 0.1, 0.2]))
    grae("track", drive, "-o", tmp_path / "tracks.mcap", "--all-tracks")
    grae("view", tmp_path / "tracks.mcap", "-o", tmp_path / "tracks.gif")
    assert Image.open(tmp_path / "tracks.gif").n_frames == 3
