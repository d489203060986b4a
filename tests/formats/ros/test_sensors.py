"""Several sensors and a delay, in bags and in the live node."""

import csv
import tracemalloc

import numpy as np
import pytest
from bags import (
    AUTOWARE,
    CASES,
    Node,
    at,
    autoware_object,
    boxes,
    detection,
    driving,
    entries_of,
    messages,
    parked,
    raw_messages,
    read_scene,
    tf,
    write_bag,
)
from numpy.testing import assert_allclose

from grae3dmot import GraeError, LagTracker, Tracker, evaluate, track
from grae3dmot.formats.ros.bag import open_bag
from grae3dmot.formats.ros.definitions import VISION, decode
from grae3dmot.formats.ros.objects import read_objects

TIMES = np.arange(30) / 10
BOTH = ["/lidar", "camera"]
MODELS = ["default", "open", "kalman"]


def camera(times, late_s=0.06):
    """It sees the parked car at (50, 3), and one at (60, -8) that the lidar does not."""
    return [
        boxes(
            at(t),
            [autoware_object((x - 10 * t, y, 0.8)) for x, y in ((50, 3), (60, -8))],
            kind=AUTOWARE,
            topic="/camera",
            log_ns=at(t + late_s),
        )
        for t in times
    ]


def drive(camera_times=TIMES, late_s=0.06, lidar_times=TIMES):
    return driving(-0.1, 3.1) + parked(lidar_times, topic="/lidar") + camera(camera_times, late_s)


def published(datas):
    return [read_objects(decode(data, VISION)) for data in datas]


def assert_two_cars(found, places=((50, 3), (60, -8))):
    assert_allclose(
        [sorted(m.poses[:, :2, 3].tolist()) for m in found], [places] * len(found), atol=0.1
    )
    assert len({identity for message in found for identity in message.ids}) == 2


@pytest.mark.parametrize("mode", [{}, {"offline": True}, {"lag": 0.5}])
@pytest.mark.parametrize(
    ("times", "late_s"), [(TIMES, 0.06), (TIMES + 0.0004, 0.4), (TIMES[::3] + 0.03, 3.0)]
)
def test_two_topics_give_one_frame_a_stamp(tmp_path, caplog, times, late_s, mode):
    path = write_bag(tmp_path / "drive.mcap", drive(times, late_s))
    stamps = [at(t) for t in np.union1d(TIMES, times if len(times) < 30 else [])]
    tally = track(path, tmp_path / "out.mcap", topic=BOTH, model="kalman", **mode)
    found = [read_objects(message) for message in messages(tmp_path / "out.mcap")]
    assert [message.stamp_ns for message in found] == stamps
    assert_two_cars(found[1:])
    assert (tally.frames, tally.detections) == (len(stamps), 30 + 2 * len(times))
    assert tally.detections == tally.rows - tally.predictions + tally.left_out.total()
    assert "left out" not in caplog.text
    track(path, tmp_path / "out.csv", topic=BOTH, model="kalman", **mode)
    with (tmp_path / "out.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["timestamp_ns"]) == stamps[-1]]
    seen = {round(float(row["x"])): set(row["sensors"].split("+")) for row in rows}
    assert seen == {50: {"lidar", "camera"}, 60: {"camera"}}


def test_a_topic_that_goes_silent_loses_no_message(tmp_path, caplog):
    entries = driving(0, 30, 1) + parked(range(30), topic="/lidar") + camera([0.5, 1.5, 28.5])
    path = write_bag(tmp_path / "drive.mcap", entries)
    assert len(read_scene(path, topic=BOTH)) == 33
    assert not caplog.text


def test_a_sensor_may_pause_after_its_first_message(tmp_path):
    entries = driving(0, 30, 1) + parked(range(30), topic="/lidar") + camera([0.5, 28.5])
    path = write_bag(tmp_path / "drive.mcap", entries)
    assert track(path, tmp_path / "out.mcap", topic=BOTH, model="kalman").frames == 32


def test_topics_that_cannot_go_together_are_refused(grae, tmp_path):
    path = write_bag(tmp_path / "drive.mcap", drive())
    with pytest.raises(GraeError, match=r"/camera, /lidar\. Repeat --topic"):
        read_scene(path)
    assert not read_scene(path, topic=["/lidar", "lidar"]).sensor_names
    astray = [boxes(at(0), [detection((9, 0, 0))], "radar", topic="/radar")]
    with pytest.raises(GraeError, match="/radar: no transform connects 'radar'"):
        read_scene(write_bag(tmp_path / "b.mcap", drive() + astray), topic=["lidar", "radar"])
    entries = [
        boxes(at(t + offset), [detection((9, 0, 0))], "map", topic=topic, log_ns=at(t))
        for t in range(40)
        for topic, offset in (("/lidar", 0), ("/camera", -500))
    ]
    with pytest.raises(GraeError, match=r"/camera: .* behind another topic's.* one clock"):
        read_scene(write_bag(tmp_path / "c.mcap", entries), topic=BOTH)


def test_a_bags_tracks_do_not_depend_on_the_way_out_while_the_ego_turns(tmp_path):
    entries = []
    for t in np.arange(60) / 10:
        entries.append(tf(at(t), "odom", "base_link", (0, 0, 0), t))
        for topic, stamp, side in (("/lidar", t, 1), ("/camera", t + 0.04, -1)):
            cars = [20 * np.exp(1j * k) for k in range(6) if side * np.cos(k - stamp) > 0]
            items = [detection((car.real, car.imag, 0.8)) for car in cars]
            entries.append(boxes(at(stamp), items, "odom", topic=topic))
    path = write_bag(tmp_path / "drive.mcap", entries)
    for name in ("out.mcap", "out.csv"):
        track(path, tmp_path / name, topic=BOTH, model="kalman")
    scores = evaluate(tmp_path / "out.mcap", labels=tmp_path / "out.csv")
    assert scores.whole.overall["hota"] == pytest.approx(100)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("name", "frames"), [("two_views", 80), ("two_per_stamp", 30)])
def test_two_sensors_on_one_topic_in_a_bag(tmp_path, name, frames, model, offline):
    track(CASES / f"{name}.mcap", tmp_path / "out.mcap", model=model, offline=offline)
    found = [read_objects(message).ids for message in messages(tmp_path / "out.mcap")]
    assert [sorted(ids) for ids in found[1:]] == [["0", "1"]] * (frames - 1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("name", "known_from"), [("two_views", 36), ("two_per_stamp", 1)])
def test_two_sensors_on_one_topic_live(name, known_from, model):
    node, entries = Node(tracker=Tracker(model, warm_up=False)), entries_of(name)
    found = published(node.play(entries, in_real_time=True))
    assert len(found) >= sum(kind == VISION for _, kind, _, _ in entries) - 1
    assert {len(message) for message in found[known_from:]} == {2}
    assert len({identity for message in found[known_from:] for identity in message.ids}) == 2
    assert not node.warnings


@pytest.mark.parametrize("lag", [False, True])
@pytest.mark.parametrize(
    "entries",
    [
        drive(),
        drive(TIMES + 0.03, 0.45),
        drive(TIMES, lidar_times=np.delete(TIMES, slice(8, 22))),
    ],
    ids=["together", "late", "silent"],
)
def test_the_live_node_takes_several_subscriptions(entries, lag):
    tracker = LagTracker(1.0, "kalman") if lag else Tracker("kalman")
    node = Node(tracker=tracker, by_topic=True)
    node.play(entries, in_real_time=True)
    node.tracker.flush()
    found = published(node.play([]))
    stamps = [message.stamp_ns for message in found]
    assert stamps == (sorted(set(stamps)) if lag else sorted(stamps))
    assert set(stamps) >= set(map(at, TIMES))
    assert_two_cars(found[0 if lag else 6 :][lag:])
    assert not node.warnings


@pytest.mark.parametrize(("offset_s", "late_s"), [(0, 0.7), (0, 1.5), (100, -99.9)])
def test_a_live_sensor_that_is_too_late_or_on_another_clock_harms_no_other(offset_s, late_s):
    times = np.arange(15, 40) / 30 + offset_s
    node = Node(by_topic=True)
    found = published(node.play(drive(times, late_s), in_real_time=True))
    assert [(m.stamp_ns, m.ids) for m in found] == [(at(t), ["0"]) for t in TIMES]
    assert ["from /camera" in text for text in node.warnings] == [True] * 25


@pytest.mark.parametrize("lag", [False, True])
def test_several_live_sensors_outlast_a_looping_bag(lag):
    node = Node(tracker=LagTracker(1.0, "kalman") if lag else None, by_topic=True)
    for _ in range(2):
        node.play(drive())
    node.tracker.flush()
    stamps = [message.stamp_ns for message in published(node.play([]))]
    assert (np.diff(stamps) < 0).sum() == 1
    assert stamps.count(at(1)) == (2 if lag else 4)
    assert sum("clock was set back" in text for text in node.warnings) == 1


def test_a_delayed_bag_keeps_its_times_and_is_what_the_node_publishes(grae, tmp_path):
    entries = driving(0, 3) + parked(np.delete(TIMES, 12)) + [boxes(at(1.2), [])]
    path = write_bag(tmp_path / "drive.mcap", entries)
    grae("track", path, "-o", out := tmp_path / "out.mcap", "--lag", "1")
    assert [len(message.detections) for message in messages(out)] == [1] * 30
    with open_bag(out) as bag:
        logged = [m.log_ns for t, m in bag.messages(bag.topics) if t.name == "/grae/tracks"]
    assert logged == [at(t + 0.05) for t in TIMES]
    node = Node(tracker=LagTracker(1.0))
    assert 18 <= len(node.play(entries)) <= 20
    node.tracker.flush()
    assert node.play([]) == [data for _, data in raw_messages(out, "/grae/tracks")]


def test_two_topics_are_streamed_with_a_delay_in_constant_memory(tmp_path, monkeypatch):
    used, update = [], LagTracker.update

    def measured(*arguments, **options):
        used.append(tracemalloc.get_traced_memory()[0])
        return update(*arguments, **options)

    times = np.arange(500) / 5
    entries = driving(0, 100, 1) + parked(times, topic="/lidar") + camera(times + 0.05)
    path, out = write_bag(tmp_path / "drive.db3", entries), tmp_path / "out.db3"
    track(write_bag(tmp_path / "warm.mcap", drive()), out, topic=BOTH, model="kalman", lag=1)
    monkeypatch.setattr(LagTracker, "update", measured)
    tracemalloc.start()
    try:
        track(path, out, topic=BOTH, model="kalman", lag=1)
    finally:
        tracemalloc.stop()
    assert min(used[800:850]) - min(used[400:450]) < 400 * 500  # bytes; a message takes 2,000
