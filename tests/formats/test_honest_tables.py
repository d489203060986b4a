"""Scenes that are unusual but right, through the command and through both trackers."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, feather
from support import CommandFailed

from grae3dmot import GraeError, OfflineTracker, Tracker
from grae3dmot.core.plausibility import check_frame

BOX = ["x", "y", "z", "length", "width", "height", "yaw"]
CAR = 4.5, 1.9, 1.6


def circling(t, k):
    angle = t + 3 * k
    return 8 * np.cos(angle), 8 * np.sin(angle), 0.8, *CAR, angle + np.pi / 2


# The class, the number of objects and of frames at 10 Hz, and object k's box at time t.
SCENES = {
    "roundabout": ("car", 2, 800, circling),
    "hill": ("car", 4, 200, lambda t, k: (x := 15 * t + 25 * k, k % 2 * 3.5, 0.06 * x, *CAR, 0)),
    "drone": ("drone", 1, 60, lambda t, k: (10 + t, 1, 3 + 3 * t, 0.5, 0.5, 0.2, 0)),
    "shelves": ("pallet", 6, 20, lambda t, k: (3 * k, 2, 3 + 4 * k, 1.2, 0.8, 1, 0)),
    "airport": ("aircraft", 3, 20, lambda t, k: (200 * k + 10 * t, 100 * k, 8, 63, 60, 17, 0)),
    "harbour": ("ship", 3, 20, lambda t, k: (900 * k, 0, 25, 300, 45, 50, 0)),
}


def frames_of(name):
    kind, count, length, box = SCENES[name]
    return [
        {
            "boxes": np.array([box(frame / 10, k) for k in range(count)], float),
            "scores": np.full(count, 0.9),
            "classes": [kind] * count,
            "timestamp": frame / 10,
        }
        for frame in range(length)
    ]


def table_of(frames):
    return pa.Table.from_pylist(
        [
            {"timestamp": frame["timestamp"], "class": kind, "score": score}
            | dict(zip(BOX, box, strict=True))
            for frame in frames
            for box, score, kind in zip(*list(frame.values())[:3], strict=True)
        ]
    )


@pytest.fixture
def track(grae, tmp_path):
    def run(frames):
        csv.write_csv(table_of(frames), tmp_path / "in.csv")
        grae("track", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
        return csv.read_csv(tmp_path / "out.csv")

    return run


@pytest.mark.parametrize("name", SCENES)
def test_the_command_tracks_an_unusual_scene(track, name):
    frames = frames_of(name)
    found, last = track(frames), frames[-1]["boxes"]
    assert len(found["track_id"].unique()) == len(last)
    assert len(found) == len(frames) * len(last)
    assert sorted(found["x"].to_pylist()[-len(last) :]) == pytest.approx(sorted(last[:, 0]), abs=1)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("name", SCENES)
def test_a_tracker_tracks_an_unusual_scene(name, offline):
    frames = frames_of(name)
    if offline:
        results = OfflineTracker().track(frames)
    else:
        tracker = Tracker()
        results = [tracker.update(**frame) for frame in frames]
    count = len(frames[0]["boxes"])
    assert {tuple(sorted(result.ids)) for result in results} == {tuple(range(count))}
    last = results[-1]
    assert last.boxes[:, :2] == pytest.approx(frames[-1]["boxes"][last.sources, :2], abs=1)


@pytest.mark.parametrize("name", SCENES)
def test_a_stream_may_start_at_any_frame_of_its_first_ten_turns(name):
    for frame in frames_of(name)[:550]:
        assert check_frame(frame["boxes"], frame["scores"], None) is None


def test_a_yaw_too_large_for_an_angle_is_a_broken_box(track):
    frames = frames_of("airport")
    frames[5]["boxes"][2, 6] = 1e300
    with pytest.raises(CommandFailed, match="line 19: the yaw is too large"):
        track(frames)
    with pytest.raises(GraeError, match="row 2: the yaw is too large"):
        Tracker("kalman", check_units=False).update(**frames[5])
    with pytest.raises(GraeError, match="frame 5: boxes, row 2: the yaw is too large"):
        OfflineTracker().track(frames)
    frames[5]["scores"][2] = 0.1
    assert abs(track(frames)["yaw"].to_numpy()).max() < 0.1


def test_feather_is_read_written_replaced_and_scored(grae, track, tmp_path):
    wanted, given = track(frames := frames_of("airport")), table_of(frames)
    given = given.set_column(1, "class", given["class"].dictionary_encode())  # as pandas does
    feather.write_feather(given, boxes := tmp_path / "in.feather")
    for source in (boxes, boxes, tmp_path / "in.csv"):
        force = ["--force"] * (source != boxes)
        grae("track", source, "-o", tracks := tmp_path / "out.feather", *force)
        assert feather.read_table(tracks).to_pylist() == wanted.to_pylist()
    assert '"hota": 100' in grae("evaluate", tracks, "--labels", tmp_path / "out.csv", "--json")
    boxes.write_bytes(boxes.read_bytes()[:-100])
    with pytest.raises(CommandFailed, match=r"in\.feather: not a readable Feather file"):
        grae("track", boxes, "-o", tmp_path / "other.csv")
