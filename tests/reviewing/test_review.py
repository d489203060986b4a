"""A street made by hand, with one planted fault of each kind as the answers."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import CommandFailed

import grae3dmot
from grae3dmot import Boxes, OfflineTracker, Scene
from grae3dmot.core.boxes import LOCKED
from grae3dmot.core.shipped import REVIEWERS
from grae3dmot.reviewing.findings import findings_of
from grae3dmot.reviewing.paths import Paths
from grae3dmot.reviewing.reviewer import Reviewer
from grae3dmot.simulation.drives import drive_scenes
from grae3dmot.training.review.faults import faults_of
from grae3dmot.training.review.fit import fit_reviewer
from grae3dmot.training.review.variants import variant_of

BOX = "x", "y", "z", "length", "width", "height", "yaw"
CLASSES = ["car", "truck", "pedestrian"]
SIZES = np.array([(4.5, 1.9, 1.6), (8.0, 2.6, 3.2), (0.7, 0.7, 1.75)])
BACKWARDS, BROKEN, MISSED, RENAMED, SWAPPED, GHOST, LATER_PART = 1, 2, 3, 20, (24, 25), 100, 101
PLANTED = {BACKWARDS: "backwards", RENAMED: "class", GHOST: "false", LATER_PART: "broken"}
PLANTED |= dict.fromkeys(SWAPPED, "switched")


def street(rate_hz=2):
    """Twelve seconds of 30 objects. Returns the scene, and tracks with the planted faults."""
    rng, times = np.random.default_rng(0), np.arange(12 * rate_hz) / rate_hz
    objects = [(0, -40 + 14 * k, 4, 4) for k in range(5)]  # class, x, y, speed along x
    objects += [(0, -40 + 8 * k, -8, 0) for k in range(11)]
    objects += [(1, -40 + 16 * k, 16, 0) for k in range(8)]
    objects += [(2, -7.2, -14, 1.2), (2, 7.2, -14.9, -1.2)]  # they pass each other after 6 s
    objects += [(2, -30 + 15 * k, 24, 1.2) for k in range(4)]
    parts = []
    for identity, (kind, x, y, speed) in enumerate(objects):
        box = np.tile([x, y, 1, *SIZES[kind] * rng.uniform(0.95, 1.05), 0], (len(times), 1))
        box[:, 0] += speed * times
        box[:, 6] = np.pi * (speed < 0)
        score = rng.uniform(0.6, 0.9) if identity != MISSED else 0.95
        parts.append(Boxes.of(box, kind, score, ids=identity, frames=np.arange(len(times))))
    labels = Boxes.concatenate(parts).in_frame_order()
    tracks = labels[np.arange(len(labels))]
    tracks.geometry[:, :2] += rng.normal(0, 0.03, (len(tracks), 2))
    tracks.scores += rng.uniform(-0.03, 0.03, len(tracks))
    scene = Scene("street", "", "", CLASSES, (times * 1e6).round().astype(np.int64), labels=labels)
    scene.poses = np.tile(np.eye(4), (len(times), 1, 1))
    scene.detections = tracks[np.arange(len(tracks))].with_(ids=np.full(len(tracks), -1))

    ids, at_s = labels.ids, times[labels.frames]
    tracks.geometry[ids == BACKWARDS, 6] += np.pi
    tracks.classes[ids == RENAMED] = 0
    tracks.ids[(ids == BROKEN) & (at_s >= 6)] = LATER_PART
    for one, other in (SWAPPED, SWAPPED[::-1]):
        tracks.ids[(ids == one) & (at_s > 6)] = other
    tracks = tracks[(ids != MISSED) & ~((ids == BROKEN) & (at_s > 5) & (at_s < 6))]
    ghost = Boxes.of([[20, -30, 1, *SIZES[0], 1]], 0, 0.3, ids=GHOST, frames=3 * rate_hz)
    return scene, Boxes.concatenate([tracks, ghost]).in_frame_order()


def reviewed(scene, tracks, weights=REVIEWERS[0]):
    return findings_of([replace(scene, labels=None)], [tracks], Reviewer.load(weights))[0]


def write(path, scene, boxes, name_of=None, **changes):
    """A table as another tool might write it. A column that is changed to None is left out."""
    columns = {"timestamp": scene.times_s[boxes.frames], "score": boxes.scores}
    columns |= dict(zip(BOX, boxes.geometry.T, strict=True))
    columns |= {"class": np.array(CLASSES)[boxes.classes]}
    columns |= {"track_id": name_of and list(map(name_of, boxes.ids))} | changes
    columns = {name: column for name, column in columns.items() if column is not None}
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene, tracks = street()
    write(tmp_path / "tracks.csv", scene, tracks, "=t{}".format)
    write(tmp_path / "boxes.csv", scene, scene.detections)
    return scene, tracks


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_the_labels_show_the_planted_faults_and_no_other(rate_hz):
    scene, tracks = street(rate_hz)
    paths = Paths(scene, tracks)
    faults = faults_of(scene, paths)
    found = {(k, name) for name, marked in faults.items() for k in paths.ids[marked].tolist()}
    # After the swap, each of the two also continues the other's object.
    assert found == {*PLANTED.items(), *((k, "broken") for k in SWAPPED)}


@pytest.mark.parametrize("weights", REVIEWERS, ids=["default", "open"])
@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("bare", [False, True], ids=["all", "no scores, poses or detections"])
def test_planted_faults_come_first_with_their_kind(weights, rate_hz, bare):
    scene, tracks = street(rate_hz)
    if bare:
        scene = replace(scene, poses=None, detections=Boxes.of())
        tracks = tracks.with_(scores=np.ones(len(tracks)))
    listed = [one for one in reviewed(scene, tracks, weights) if one.track >= 0]
    assert {one.track: one.fault for one in listed[: len(PLANTED)]} == PLANTED
    assert np.mean([one.chance for one in listed[len(PLANTED) :]]) < 0.15


def test_a_finding_says_when_where_and_why():
    scene, tracks = street()
    found = {one.track: one for one in reviewed(scene, tracks)}
    broken = found[LATER_PART]
    assert (broken.other, scene.times_s[broken.frame]) == (BROKEN, 6)
    assert broken.place == pytest.approx((12, 4), abs=0.1)
    assert re.search(r"track 2, which ends 1\.0 s earlier and (3\.9|4\.[01]) m away", broken.reason)
    for one, other in (SWAPPED, SWAPPED[::-1]):
        assert found[one].other == other and abs(scene.times_s[found[one].frame] - 6.25) < 0.3
    assert re.search(r"backwards at up to 4\.[01] m/s.*24 of its 24", found[BACKWARDS].reason)
    assert "class: is also detected as truck in 24 of 24 frames" in found[RENAMED].reason
    assert "one frame only; is detected as its class in 0 of 1 frame" in found[GHOST].reason


def test_strong_detections_without_a_track_are_listed_once():
    scene, tracks = street()
    weak = Boxes.of([[0, 40, 1, *SIZES[0], 0]], 0, 0.1, frames=23)
    scene.detections = Boxes.concatenate([scene.detections, weak])
    found = [one for one in reviewed(scene, tracks) if one.fault == "untracked"]
    in_gap, missed = sorted(found, key=lambda one: "24 frames" in one.reason)
    assert in_gap.frame == 11  # which the broken track lacks
    assert missed.place == pytest.approx((2 + 4 * scene.times_s[missed.frame], 4), abs=0.1)
    assert missed.track == -1 and missed.chance > 0.4 and "24 frames" in missed.reason


def test_a_locked_track_is_not_listed_but_may_be_continued():
    scene, tracks = street()
    tracks.flags[np.isin(tracks.ids, [BACKWARDS, BROKEN]) & (tracks.frames == 0)] = LOCKED
    found = {one.track: one for one in reviewed(scene, tracks)}
    assert {*tracks.ids.tolist()} - {*found} == {BACKWARDS, BROKEN}
    assert found[LATER_PART].other == BROKEN


def test_the_scale_of_scores_and_the_order_of_rows_change_nothing():
    scene, tracks = street()
    other = tracks.with_(scores=50 * np.log(tracks.scores))[::-1].in_frame_order()
    assert reviewed(scene, other) == reviewed(scene, tracks)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_the_fewest_rows_are_reviewed(rows):
    scene = Scene("", "", "", ["thing"], np.array([0]))
    tracks = Boxes.of([[0, 0, 0, 1, 1, 1, 0]] * rows, ids=np.arange(rows))
    found = reviewed(scene, tracks)
    assert len(found) == rows and all(0 < one.chance < 1 for one in found)


def test_chances_are_honest_on_new_drives_and_training_learns_them(tmp_path):
    tracker, rng = OfflineTracker("open"), np.random.default_rng(0)
    results = [(scene, tracker.track_scene(scene)) for scene in drive_scenes(7, 12)]
    files = [(variant_of([one], rng), 1) for one in results[:6] * 3]
    fit_reviewer(files, "free", 0, steps=100).save(tmp_path / "own")
    faulty = [np.any([*faults_of(s, Paths(s, boxes)).values()], 0) for s, boxes in results[6:]]
    faulty = np.concatenate(faulty)
    for weights, slack in ((REVIEWERS[1], 0.1), (tmp_path / "own", 0.25)):
        found = [one for own in results[6:] for one in sorted(reviewed(*own, weights))]
        chances = np.array([one.chance for one in found if one.track >= 0])
        low, high = np.array_split(np.argsort(chances), 2)
        assert faulty[high].mean() > faulty[low].mean() + 0.3
        assert all(abs((chances - faulty)[half].mean()) < slack for half in (low, high))


def test_the_command_prints_the_top_in_the_files_own_ids(grae, files):
    lines = grae("review", "tracks.csv", "--detections", "boxes.csv").splitlines()
    assert lines[0].split() == ["chance", "track", "class", "at", "why"]
    assert {line.split()[1] for line in lines[1:7]} == {f"=t{k}" for k in PLANTED}
    assert any("no track: detected in 24 frames" in line for line in lines)
    assert lines[-2].startswith("31 tracks, of which about")


def test_the_files_hold_the_whole_list(grae, files, tmp_path):
    rows = grae3dmot.review("tracks.csv", "r.json").rows()
    assert json.loads((tmp_path / "r.json").read_text()) == rows and len(rows) == 31
    (broken,) = (row for row in rows if row["track_id"] == f"=t{LATER_PART}")
    assert (broken["timestamp_us"], broken["other_track_id"]) == (6_000_000, f"=t{BROKEN}")
    for _ in range(2):  # it replaces its own output
        grae("review", "tracks.csv", "-o", "r.csv")
    table = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert [row["track_id"] for row in table] == [f"'{row['track_id']}" for row in rows]


def test_the_page_is_the_players(grae, files, monkeypatch):
    from grae3dmot.viewer import player

    calls, write_player = [], player.write_player
    monkeypatch.setattr(
        player, "write_player", lambda *a, **k: (calls.append((a[3], k)), write_player(*a, **k))
    )
    grae("review", "tracks.csv", "--detections", "boxes.csv", "-o", "r.html", "--end", 9)
    (((findings,), options),) = calls
    assert options["span_s"] == (0, 9) and {"broken", "untracked"} <= {f.fault for f in findings}
    assert "<canvas" in Path("r.html").read_text("utf-8")


def test_frames_without_tracks_count_unless_the_tracks_have_a_lower_rate(files, said):
    scene, tracks = files
    write(Path("late.csv"), scene, tracks[tracks.frames > 1], str)
    rows = grae3dmot.review("late.csv", detections="boxes.csv").rows()
    assert sum(row["fault"] == "untracked" and row["time_s"] < 1 for row in rows) > 10 and not said
    write(Path("slow.csv"), scene, tracks[tracks.frames % 2 == 0], str)
    slow = grae3dmot.review("slow.csv", detections="boxes.csv", time_unit="s")
    assert len(slow.scenes[0]) == 12 and "360 boxes are in frames that the tracks lack" in said[0]


def test_a_tables_locked_column_marks_tracks_as_checked(grae, files):
    scene, tracks = files
    write(Path("locked.csv"), scene, tracks, str, locked=1 * (tracks.ids == BACKWARDS))
    printed = grae("review", "locked.csv")
    assert re.search(r"30 tracks, .*; 1 more with a locked row", printed)
    assert "moves backwards at up to 4" not in printed


def test_start_and_end_keep_the_findings_between_them(files):
    rows = grae3dmot.review("tracks.csv").rows()
    part = grae3dmot.review("tracks.csv", start=2.5, end=4).rows()
    assert part and part == [row for row in rows if 2.5 <= row["time_s"] <= 4]


@pytest.mark.parametrize("kind", ["no scores", "logits", "id column"])
def test_other_tools_tables_are_reviewed(files, tmp_path, kind):
    scene, tracks = files
    changes = {
        "no scores": {"score": None},
        "logits": {"score": 10 * tracks.scores - 7},
        "id column": {"track_id": None, "id": [f"t{k}" for k in tracks.ids]},
    }
    path = write(tmp_path / "other.csv", scene, tracks, "t{}".format, **changes[kind])
    top = grae3dmot.review(path).rows()[: len(PLANTED)]
    assert {row["track_id"] for row in top} == {f"t{k}" for k in PLANTED}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("boxes.csv", "cannot hold tracks"),
        ("tracks.csv -o r.gif", r"\.csv"),
        ("tracks.csv -o tracks.csv --force", "tracks.csv"),
        ("tracks.csv --detections late.csv", "shares no frame"),
        ("tracks.csv --scene other", "has no scene 'other'"),
        ("tracks.csv --start 99", "no frame lies between"),
        ("tracks.csv --model kalman", "choose default, open"),
    ],
)
def test_mistakes_are_named(grae, files, tmp_path, arguments, message):
    scene, _ = files
    write(tmp_path / "late.csv", scene, scene.detections, timestamp=100.5 + scene.detections.frames)
    with pytest.raises(CommandFailed, match=message):
        grae("review", *arguments.split())
