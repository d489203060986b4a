"""Locked rows and `--corrections`: what a person made comes out as it went in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, CommandFailed

from grae3dmot import GraeError, OfflineTracker

BOX = ["x", "y", "z", "length", "width", "height", "yaw"]
TIMES = np.arange(40) / 10


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def car(lane, times=TIMES, swerve=0.0, **columns):
    """It drives along x at 8 m/s, and may swerve out and back between 1 s and 3 s."""
    y = lane + swerve * np.sin(np.pi * np.clip((times - 1) / 2, 0, 1)) ** 2
    rows = {"timestamp": times, "class": "car", "score": 0.9, "x": 8 * times, "y": y, "z": 0.8}
    return pd.DataFrame(rows | {"length": 4.5, "width": 1.9, "height": 1.6, "yaw": 0.0} | columns)


def keyframes(rows, name, **columns):
    return rows.assign(**{"track_id": name, "locked": True, "score": np.nan} | columns)


def tracked(grae, *parts, options=()):
    pd.concat(parts).to_csv("boxes.csv", index=False)
    grae("track", "boxes.csv", "-o", "t.csv", "--offline", *options)
    return pd.read_csv("t.csv", dtype={"track_id": str}, float_precision="round_trip")


def download(name, *tracks, sequence=""):
    """Each track is an id, its rows of a table, and other entries."""
    entries = [
        {"id": id_, "class": rows["class"].iloc[0], "deleted": False}
        | {"rows": [[round(row[0] * 1e6), *row[1:]] for row in rows[["timestamp", *BOX]].values]}
        | (more[0] if more else {})
        for id_, rows, *more in tracks
    ]
    content = {"kind": "grae corrections", "format_version": 1, "sequences": {sequence: entries}}
    Path(name).write_text(json.dumps(content))
    return "--corrections", name


def by_lane(tracks):
    return dict(list(tracks.groupby(tracks.y.round())))


@pytest.mark.parametrize("name", ["7", "0", "lead car", "=1+1"])
def test_locked_rows_keep_their_numbers_and_ids_and_the_rows_between_follow(grae, name):
    truth = car(0, swerve=1.5, x=8 * TIMES + 0.123456789, yaw=6.3, ego_x=3.0, ego_y=1.0)
    truth = truth.assign(ego_z=0.0, ego_yaw=0.4)
    keys = keyframes(truth.iloc[[0, 10, 30, 39]], name, **{"class": "van"})
    detected = truth.assign(y=truth.y + 0.3, length=4.0, yaw=np.pi)
    tracks = tracked(grae, detected, truth.assign(y=12.0), keys)
    own, other = tracks[tracks.y < 5], tracks[tracks.y > 5]
    assert {one.lstrip("'") for one in own.track_id} == {name} and set(own["class"]) == {"van"}
    assert own[own.locked == 1][BOX].values.tolist() == keys[BOX].values.tolist()
    assert abs(own.y.values - truth.y.values).max() < 0.25  # a straight line is 1.5 m off
    assert (own.length == 4.5).all() and (np.cos(own.yaw) > 0.9).all()
    assert not own.predicted.any() and len(other) == 40
    assert other.track_id.nunique() == 1 and other.track_id.iloc[0] != name


def test_true_labels_that_are_all_locked_come_back_as_they_are(grae):
    labels = pd.read_csv(REPOSITORY / "examples/labels.csv", dtype={"track_id": str})
    labels = labels.dropna(subset="class")
    tracks = tracked(grae, labels.assign(locked="TRUE"))
    columns = ["timestamp", "track_id", "class", *BOX]
    found, wanted = (
        rows.sort_values(columns[:2])[columns] for rows in (tracks[tracks.locked == 1], labels)
    )
    assert found.values.tolist() == wanted.values.tolist()


def test_one_keyframe_names_and_shapes_the_whole_track(grae):
    tracks = tracked(grae, car(0), keyframes(car(0).iloc[[20]], "a", length=5.0))
    assert (len(tracks), set(tracks.track_id), set(tracks.length)) == (40, {"a"}, {5.0})


def test_keyframes_need_no_detection_and_no_frame_of_the_detector(grae):
    keys = keyframes(car(20, np.array([0.55, 2.05])), "hidden")
    tracks = tracked(grae, car(0), keys)
    hidden = tracks[tracks.track_id == "hidden"]
    assert len(hidden) == 17 and hidden.predicted.sum() == 15
    np.testing.assert_allclose(hidden.x, 8 * hidden.timestamp, atol=1e-5)
    assert len(tracks) - len(hidden) == 42


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_only_some_sequences_may_have_keyframes(grae, ending):
    keys = keyframes(car(0, sequence="b").iloc[[5]], "mine")
    pd.concat([car(0, sequence="a"), car(0, sequence="b"), keys]).to_csv("boxes.csv", index=False)
    grae("track", "boxes.csv", "-o", f"t.{ending}", "--offline")
    tracks = getattr(pd, f"read_{ending}")(f"t.{ending}")
    assert tracks.track_id.tolist() == ["0"] * 40 + ["mine"] * 40 and tracks.locked.sum() == 1


def test_keyframes_go_with_several_sensors(grae):
    lidar, camera = car(0, sensor="lidar"), car(0, TIMES[::2], sensor="camera")
    tracks = tracked(grae, lidar, camera, keyframes(car(0).iloc[[5, 25]], "a"))
    assert (len(tracks), set(tracks.track_id)) == (40, {"a"})
    assert tracks.sensors[10] == "camera+lidar"


@pytest.mark.parametrize(("options", "lanes"), [((), 7), (("--all-tracks",), 8)])
def test_where_nearly_all_is_keyframed_only_a_plainly_seen_object_is_added(grae, options, lanes):
    cars = [car(10 * lane) for lane in range(7)]
    keys = [keyframes(rows.iloc[[0, 20, 39]], f"car {k}") for k, rows in enumerate(cars[:6])]
    doubtful = car(90, TIMES[5:9], score=0.5)
    assert len(by_lane(tracked(grae, *cars, doubtful, *keys, options=options))) == lanes
    assert len(by_lane(tracked(grae, *cars, doubtful, *keys[:2], options=["--force"]))) == 8


def test_each_kind_of_correction_holds_and_the_other_tracks_stay_as_they_were(grae):
    broken = [car(50, TIMES[:10]), car(53, TIMES[30:], x=8 * TIMES[30:] + 30)]
    cars = [*(car(10 * lane) for lane in range(5)), *broken, car(70)]
    before = by_lane(tracked(grae, *cars))
    ids = {lane: rows.track_id.iloc[0] for lane, rows in before.items()}
    assert ids[50] != ids[53]
    joined = pd.concat([before[50], before[53]]).drop_duplicates("timestamp")
    options = download(
        "c.json",
        (ids[0], before[0]),
        (ids[10], before[10], {"deleted": True}),
        (ids[20], before[20].assign(yaw=np.pi)),
        (ids[30], before[30], {"class": "Ambulance"}),
        (ids[40], before[40][:15]),
        ("99", before[40][15:]),
        (ids[50], joined),
    )
    tracks = tracked(grae, *cars, options=options)
    after = by_lane(tracks)
    assert 10 not in after and after[0].locked.all() and not after[0].predicted.any()
    assert after[0][BOX].values.tolist() == before[0][BOX].values.tolist()
    assert set(after[20].yaw.round(4)) == {3.1416} and set(after[30]["class"]) == {"Ambulance"}
    assert after[40].track_id.tolist() == [ids[40]] * 15 + ["99"] * 25
    assert tracks[tracks.y.between(49, 54)].track_id.tolist() == [ids[50]] * 40
    columns = ["track_id", "score", *BOX]
    assert after[70][columns].values.tolist() == before[70][columns].values.tolist()


def test_a_second_round_of_corrections_keeps_the_first(grae):
    cars = [car(0), car(10), car(20)]
    before = by_lane(tracked(grae, *cars))
    first = download("1.json", ("a", before[0]), ("b", before[10], {"deleted": True}))
    second = download("2.json", ("c", before[0], {"class": "bus"}))
    after = by_lane(tracked(grae, *cars, options=[*first, *second]))
    assert (list(after), after[0].track_id.tolist()) == ([0, 20], ["c"] * 40)


def test_a_deleted_track_takes_no_true_one_beside_it_along(grae):
    options = download("c.json", ("9", car(1.2), {"deleted": True}))
    assert len(tracked(grae, car(0), options=options)) == 40


def test_the_locked_rows_of_a_table_of_tracks_are_corrections_too(grae):
    edited = tracked(grae, car(0), car(10)).assign(locked=False)
    edited.loc[edited.index[20], ["locked", "width"]] = True, 2.5
    edited.to_csv("edited.csv", index=False)
    tracks = tracked(grae, car(0), car(10), options=["--corrections", "edited.csv"])
    assert tracks.groupby("track_id").width.agg(set).tolist() == [{2.5}, {1.9}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"track_id": ""}, "line 42: the box is locked, and has no track_id"),
        ({"locked": "maybe"}, "line 42: locked is 'maybe'; write true or false"),
        ({"length": -1}, "line 42: length, width and height must be above zero"),
    ],
)
def test_a_bad_locked_row_is_refused_with_its_line(grae, change, cause):
    with pytest.raises(CommandFailed, match=cause):
        tracked(grae, car(0), keyframes(car(0).iloc[[3]], "a", **change))


@pytest.mark.parametrize(
    ("rows", "sequence", "cause"),
    [
        (car(0), "other", "c.json: corrects the sequence 'other'"),
        (car(0, TIMES + 0.05), "", "c.json: track 1: has a box at 0.050000 s"),
        (car(0, width=0), "", "c.json: track 1, row 1: length, width"),
        (car(0, TIMES[[1, 1]]), "", "c.json: track 1: one id twice in a frame"),
    ],
)
def test_corrections_that_do_not_fit_are_refused(grae, rows, sequence, cause):
    with pytest.raises(CommandFailed, match=cause):
        tracked(grae, car(0), options=download("c.json", ("1", rows), sequence=sequence))


def test_the_locked_column_may_have_another_name_or_another_meaning(grae):
    keys = car(0).iloc[[3]].assign(track_id="a", keyframe="yes")
    tracks = tracked(grae, car(0), keys, options=["--column", "keyframe=locked"])
    assert (set(tracks.track_id), tracks.keyframe.sum()) == ({"a"}, 1)
    tracks = tracked(grae, car(0, locked="gate"), options=["--column", "locked=other"])
    assert set(tracks.locked) == {"gate"}


def test_a_persons_boxes_are_never_passed_over_online(grae):
    pd.concat([car(0), keyframes(car(0).iloc[[3]], "a")]).to_csv("boxes.csv", index=False)
    with pytest.raises(CommandFailed, match="--offline"):
        grae("track", "boxes.csv", "-o", "t.csv")
    with pytest.raises(CommandFailed, match="--corrections needs --offline"):
        grae("track", "boxes.csv", "-o", "t.csv", *download("c.json", ("1", car(0))))


def test_frames_in_python_may_lock_boxes():
    frames = [
        {"boxes": rows[BOX].values, "scores": rows.score, "classes": rows["class"], "timestamp": t}
        for t, rows in pd.concat([car(0), car(10)]).groupby("timestamp")
    ]
    frames[7] |= {"ids": ["mine", None], "locked": [True, False]}
    results = OfflineTracker().track(frames)
    assert {tuple(result.ids[np.argsort(result.boxes[:, 1])]) for result in results} == {
        ("mine", 1)
    }
    assert results[7].boxes[results[7].ids == "mine"].tolist() == frames[7]["boxes"][:1].tolist()
    with pytest.raises(GraeError, match="frame 0: ids, row 1: the box is locked, and has no id"):
        OfflineTracker().track([frames[7] | {"locked": [True, True]}])
