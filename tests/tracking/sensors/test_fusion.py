"""Several sensors on made-up objects, whose true places are the answers."""

import pickle
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pytest

from grae3dmot import GraeError, LagTracker, OfflineTracker, Tracker
from grae3dmot.tracking.storage.state_file import SavedState

MODELS = "default", "open", "kalman"
CAR, PERSON = (4.5, 1.9, 1.6), (0.7, 0.7, 1.7)


class Thing(NamedTuple):
    start: complex
    velocity: complex = 0j
    name: str = "car"
    size: tuple = CAR

    def at(self, time):
        return self.start + self.velocity * time


TRAFFIC = [
    Thing(20 + 4j, 2),
    Thing(35 - 6j),
    Thing(-15 + 8j, -1.5),
    Thing(-25 - 12j),
    Thing(10 - 15j, 1, "pedestrian", PERSON),
    Thing(5 + 22j),
]


def frames(sensor, things=TRAFFIC, hz=10, phase=0.0, seconds=6, sees=None, **errors):
    """`depth` is white noise along the ray in m, and `stretch` a lasting share of the range."""
    rng, made = np.random.default_rng(sum(map(ord, str(sensor)))), []
    for time in np.arange(seconds * hz) / hz + phase:
        seen = [thing for thing in things if sees is None or sees(thing, time)]
        boxes = []
        for thing in seen:
            place = thing.at(time) * (1 + errors.get("stretch", 0))
            place += place / abs(place) * rng.normal(0, errors.get("depth", 0))
            place += complex(*rng.normal(0, 0.04, 2))
            yaw = np.angle(thing.velocity) + rng.normal(0, 0.01)
            sizes = thing.size * rng.normal(1, 0.02, 3)
            boxes.append((place.real, place.imag, thing.size[2] / 2, *sizes, yaw))
        scores = errors.get("scale", 1) * rng.uniform(0.75, 0.9, len(seen))
        names = [errors.get("words", {}).get(thing.name, thing.name) for thing in seen]
        made.append(
            {"boxes": boxes, "scores": scores, "classes": names, "timestamp": round(time, 6)}
            | {"sensor": sensor, "ego_pose": errors.get("pose", np.eye(4))}
        )
    return made


def merged(*streams, late=None):
    """In the order of arrival. `late` gives the seconds for which a sensor's frames travel."""
    arrival = lambda frame: frame["timestamp"] + (late or {}).get(frame["sensor"], 0)  # noqa: E731
    return sorted((frame for stream in streams for frame in stream), key=arrival)


def online(model, stream, **options):
    """The last result at each time, with that time."""
    tracker = Tracker(model, warm_up=False, **options)
    return {frame["timestamp"]: tracker.update(**frame) for frame in stream}.items()


def offline(model, stream, **options):
    results = OfflineTracker(model, **options).track(stream)
    return {f["timestamp"]: result for f, result in zip(stream, results, strict=True)}.items()


def lagged(model, stream, **options):
    tracker = LagTracker(1.0, model, warm_up=False, **options)
    results = [out for frame in stream for out in tracker.update(**frame)] + tracker.flush()
    return [(result.timestamp, result) for result in results]


def centres(result):
    return result.boxes[:, 0] + 1j * result.boxes[:, 1]


def rows_on(thing, results, since=0.5, reach=1.0):
    """For each time from `since` on, the result and its row on the thing."""
    found = []
    for time, result in results:
        if time >= since:
            (rows,) = np.nonzero(abs(centres(result) - thing.at(time)) < reach)
            assert len(rows) == 1, f"{len(rows)} rows on {thing} at {time} s"
            found.append((time, result, rows[0]))
    return found


def assert_one_track_each(results, things=TRAFFIC, since=0.5, reach=1.0):
    for thing in things:
        assert len({r.ids[row] for _, r, row in rows_on(thing, results, since, reach)}) == 1
    assert {len(result) for time, result in results if time >= since} == {len(things)}


def mean_error(results):
    found = ((thing, *row) for thing in TRAFFIC for row in rows_on(thing, results, 2, 2))
    return np.mean([abs(centres(r)[row] - thing.at(time)) for thing, time, r, row in found])


every_model = pytest.mark.parametrize("model", MODELS)
every_mode = pytest.mark.parametrize("mode", [online, offline, lagged])


@every_model
@every_mode
@pytest.mark.parametrize("camera", [{}, {"hz": 15, "phase": 0.013}, {"hz": 2, "scale": 0.3}])
def test_two_sensors_give_one_track_for_each_object(mode, model, camera):
    assert_one_track_each(mode(model, merged(frames("lidar"), frames("camera", **camera))))


@every_model
@pytest.mark.parametrize("pose", [np.eye(4), None])
@pytest.mark.parametrize("errors", [{"depth": 1.0}, {"depth": 0.3, "stretch": 0.06}])
def test_a_cameras_depth_does_not_drag_the_lidars_position(model, errors, pose):
    lidar, camera = frames("lidar", pose=pose), frames("camera", phase=0.05, pose=pose, **errors)
    both = online(model, merged(lidar, camera))
    assert mean_error(both) < mean_error(online(model, lidar)) + 0.03
    assert_one_track_each(both, since=1)


@every_model
@every_mode
def test_an_object_keeps_its_id_from_one_sensors_view_into_the_next(mode, model):
    things = [Thing(18 + 5j, -6), Thing(-20 - 5j, 8), *TRAFFIC[1::2]]
    front = frames("front", things, sees=lambda thing, time: thing.at(time).real >= 0)
    rear = frames("rear", things, phase=0.05, sees=lambda thing, time: thing.at(time).real < 0)
    results = mode(model, merged(front, rear))
    assert_one_track_each(results, things)
    seen_by = [result.sensors[row] for _, result, row in rows_on(things[0], results)]
    assert (seen_by[0], seen_by[-1]) == (("front",), ("rear",))
    speeds = [result.velocities[row, 0] for _, result, row in rows_on(things[0], results, 2)]
    assert speeds == pytest.approx([-6] * len(speeds), abs=1)


@every_model
def test_sensors_that_disagree_on_the_front_do_not_flip_a_track(model):
    other = frames("other")
    for frame in other:
        frame["boxes"] = np.add(frame["boxes"], np.pi * (np.arange(7) == 6))
    found = rows_on(TRAFFIC[1], online(model, merged(frames("lidar"), other)))
    assert len({np.cos(result.boxes[row, 6]) > 0 for _, result, row in found}) == 1


@every_model
def test_a_sensor_has_no_say_on_places_and_classes_that_it_never_reports(model):
    lidar = frames("lidar")
    camera = frames("camera", sees=lambda thing, _: thing.name == "car" and thing.start.real > 15)
    alone, both = online(model, lidar), online(model, merged(lidar, camera))
    for thing in TRAFFIC[2:]:
        one, two = ([r.scores[row] for _, r, row in rows_on(thing, x)] for x in (alone, both))
        assert two == pytest.approx(one)


@every_model
@every_mode
def test_no_number_of_blind_sensors_hides_a_plainly_seen_object(mode, model):
    ring = [Thing(30 * np.exp(1j * angle)) for angle in np.arange(12) * np.pi / 6]
    lidars = [frames(f"lidar {k}", ring, seconds=3) for k in range(4)]
    things = [*ring, Thing(12 + 3j)]
    assert_one_track_each(mode(model, merged(*lidars, frames("camera", things, seconds=3))), things)


@every_model
@every_mode
@pytest.mark.parametrize("silent", ["lidar", "camera"])
def test_a_sensor_that_goes_silent_and_comes_back_breaks_no_track(mode, model, silent):
    stream = merged(frames("lidar", seconds=14), frames("camera", seconds=14, depth=0.2))
    stream = [f for f in stream if f["sensor"] != silent or not 3 < f["timestamp"] < 11]
    results = mode(model, stream)
    assert_one_track_each(results)
    other = {"lidar": "camera", "camera": "lidar"}[silent]
    assert set(dict(results)[7.0].sensors) == {(other,)}
    assert set(dict(results)[13.0].sensors) == {("lidar", "camera")}


@every_model
def test_what_only_a_silent_sensor_saw_is_carried_briefly_and_keeps_its_id(model):
    rear = [f for f in frames("rear", TRAFFIC[2:4]) if not 2 < f["timestamp"] < 4]
    results = dict(online(model, merged(frames("front", TRAFFIC[:2]), rear)))
    assert [len(results[time]) for time in (2.0, 2.4, 3.9, 4.0)] == [4, 4, 2, 4]
    assert results[2.4].predicted.sum() == 2
    assert results[4.0].ids.tolist() == results[2.0].ids.tolist()


@every_mode
def test_sensors_may_spell_classes_differently(mode):
    words = {"car": "Vehicle", "pedestrian": "person", "bicycle": "cyclist"}
    things = [*TRAFFIC, Thing(8 + 8j, 3, "bicycle", (1.8, 0.6, 1.7))]
    lidar = frames("lidar", things, sees=lambda thing, _: thing != things[0])
    results = mode("default", merged(lidar, frames("camera", things, words=words)))
    assert_one_track_each(results, things)
    for thing in things:
        assert {r.classes[row] for _, r, row in rows_on(thing, results)} == {thing.name}


def test_a_track_keeps_its_spelling_when_another_sensor_finds_its_class():
    camera = frames("camera", words={"car": "Vehicle"}, sees=lambda _, time: time > 2)
    results = online("default", merged(camera, frames("lidar")))
    assert {name for _, result in results for name in result.classes} == {"car", "pedestrian"}


def test_synonyms_that_one_sensor_tells_apart_stay_apart():
    things = [Thing(20 + 4j, name="van"), Thing(35 - 6j)]
    results = online("default", merged(frames("a", things), frames("b", things)))
    assert dict(results)[3.0].classes.tolist().count("van") == 1


@every_model
@pytest.mark.parametrize("delay", [0.12, 0.3, 0.5])
def test_after_a_late_frame_the_tracks_are_as_if_it_had_come_in_order(model, delay):
    comes = lambda thing, time: time > abs(thing.start.imag) / 8  # noqa: E731
    lidar = frames("lidar", sees=lambda thing, time: comes(thing, time - 0.4))
    camera = frames("camera", phase=0.03, seconds=4, depth=0.5, sees=comes)
    tracker, results = Tracker(model, warm_up=False), {}
    for frame in merged(lidar, camera, late={"camera": delay}):
        newest = max([frame["timestamp"], *results])
        results[newest] = tracker.update(**frame)
    for time, wanted in online(model, merged(lidar, camera)):
        if time > 4 + delay:
            found = results[time]
            a, b = np.argsort(centres(found)), np.argsort(centres(wanted))
            for name in ("boxes", "scores", "velocities", "covariances"):
                np.testing.assert_allclose(getattr(found, name)[a], getattr(wanted, name)[b])
    for thing in TRAFFIC:  # whichever sensor's track came first, the id that was given out stays
        near = (r.ids[abs(centres(r) - thing.at(time)) < 2.5] for time, r in results.items())
        assert len(set(np.concatenate(list(near)))) == 1


def test_a_late_frame_gives_the_newest_tracks_with_its_own_rows():
    tracker, lidar, camera = Tracker(), frames("lidar"), frames("camera", TRAFFIC[::-1])
    for frame in merged(lidar[:30], camera[:25]):
        tracker.update(**frame)
    result = tracker.update(**camera[25])
    for row, thing in enumerate(TRAFFIC[::-1]):
        assert centres(result)[result.sources == row] == pytest.approx(thing.at(2.9), abs=0.15)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"timestamp": 2.39}, "sensor 'camera': .* 0.51 s before another .* 0.5 s late"),
        ({"timestamp": 1.9}, "sensor 'camera': .* not at least 0.001 s after the last"),
        ({"sensor": ["camera"]}, "neither a name nor a whole number"),
        ({"sensor": "radar", "timestamp": 0.5}, "sensor 'radar': .* share one clock"),
    ],
)
def test_a_frame_that_cannot_be_taken_in_is_refused_and_changes_nothing(change, cause):
    stream = merged(frames("lidar")[:30], frames("camera")[:20])
    tracker, other = Tracker(), Tracker()
    for frame in stream:
        tracker.update(**frame), other.update(**frame)
    with pytest.raises(GraeError, match=cause):
        tracker.update(**stream[-1] | {"sensor": "camera"} | change)
    last = frames("camera")[30]
    np.testing.assert_equal(vars(tracker.update(**last)), vars(other.update(**last)))


def test_the_number_of_sensors_is_limited():
    tracker = Tracker("kalman")
    for sensor in range(32):
        result = tracker.update(**frames(sensor, seconds=1)[0])
    assert result.sensors == [tuple(range(32))] * len(TRAFFIC)
    with pytest.raises(GraeError, match="the limit is 32"):
        tracker.update(**frames(32, seconds=1)[0])


def test_one_sensors_stray_timestamp_is_undone_by_the_next_frame_of_any():
    stream, tracker = merged(frames("lidar"), frames("camera", phase=0.05)), Tracker()
    results = []
    for index, frame in enumerate(stream):
        if index == 61:
            tracker.update(**stream[index - 1] | {"timestamp": 1000.0})
        results.append((frame["timestamp"], tracker.update(**frame)))
    assert_one_track_each(results)


def test_sensors_on_different_clocks_are_refused():
    tracker = Tracker()
    with pytest.raises(GraeError, match="share one clock"):
        for one, other in zip(frames("lidar")[:3], frames("camera"), strict=False):
            tracker.update(**one | {"timestamp": one["timestamp"] + 1000})
            tracker.update(**other)


@every_model
@pytest.mark.parametrize("name", [None, "lidar"])
def test_a_lone_sensors_name_changes_nothing_and_its_ids_outlast_a_second_ones_start(model, name):
    lidar = frames("lidar")
    named, unnamed = (online(model, [f | {"sensor": s} for f in lidar]) for s in ("lidar", None))
    for (_, one), (_, other) in zip(named, unnamed, strict=True):
        np.testing.assert_equal(
            (one.ids, one.boxes, one.scores), (other.ids, other.boxes, other.scores)
        )
        assert (set(one.sensors), set(other.sensors)) == ({("lidar",)}, {()})
    camera = frames("camera", TRAFFIC[::-1])[30:]
    assert_one_track_each(online(model, merged([f | {"sensor": name} for f in lidar], camera)))


@every_model
def test_memory_stays_constant_on_an_endless_stream(model):
    tracker, sizes = Tracker(model, warm_up=False), []
    for lap in range(12):
        things = [thing._replace(start=thing.start * 1j**lap) for thing in TRAFFIC]
        streams = frames("lidar", things), frames("camera", things, depth=0.5)
        for frame in merged(*streams, late={"camera": 0.3}):
            tracker.update(**frame | {"timestamp": frame["timestamp"] + 6.5 * lap})
        sizes.append(len(pickle.dumps(tracker._rig.fusion)))
    assert max(sizes[6:]) <= 1.2 * max(sizes[1:4])


@every_model
@pytest.mark.parametrize("cut", [1, 2, 41])
def test_a_saved_state_goes_on_with_all_its_sensors(model, cut, tmp_path):
    stream = merged(frames("lidar"), frames(7, hz=4, words={"car": "vehicle"}), late={7: 0.3})
    first, second = Tracker(model, warm_up=False), Tracker(model, warm_up=False)
    for frame in stream[:cut]:
        first.update(**frame)
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    np.testing.assert_equal(vars(second.predict(9)), vars(first.predict(9)))
    for frame in stream[cut:]:
        np.testing.assert_equal(vars(second.update(**frame)), vars(first.update(**frame)))
    assert second.left_out == first.left_out


@pytest.mark.parametrize("array", ["fusion.class_reach_m", "sensor_1.tracks.centre"])
def test_a_state_whose_sensors_do_not_fit_together_is_refused(array, tmp_path):
    tracker, path = Tracker(), tmp_path / "state"
    for frame in merged(frames("lidar"), frames("camera"))[:10]:
        tracker.update(**frame)
    tracker.save(path)
    header, arrays = SavedState.load(path)
    SavedState(header, arrays | {array: arrays[array][:-1]}).save(path, force=True)
    with pytest.raises(GraeError, match=r"corrupt|shape"):
        tracker.restore(path)


@every_mode
def test_a_sensor_that_may_not_start_tracks_only_confirms_and_continues_them(mode, tmp_path):
    (settings := tmp_path / "rig.yaml").write_text("sensors:\n  Camera:\n    starts_tracks: no\n")
    lidar = frames("lidar", TRAFFIC[:3])[:30]
    results = mode("default", merged(frames("camera"), lidar), settings=settings)
    assert_one_track_each(results, TRAFFIC[:3])


@pytest.mark.parametrize(
    ("stated", "doubted"),
    [
        ({"field_of_view_deg": 360, "range_m": 60}, [0, 0, 1, 1, 0, 1]),
        ({"field_of_view_deg": 360, "range_m": 20}, [0, 0, 1, 0, 0, 0]),
        ({"field_of_view_deg": 60, "bearing_deg": 90, "range_m": 60}, [0, 0, 0, 0, 0, 1]),
        ({"field_of_view_deg": 360, "range_m": 60, "classes": ["person"]}, [0, 0, 0, 0, 1, 0]),
        ({"field_of_view_deg": 360, "range_m": 9, "position": [-20, -10]}, [0, 0, 0, 1, 0, 0]),
    ],
)
def test_stated_coverage_says_where_a_sensor_counts_as_missing_an_object(stated, doubted):
    lidar, other = frames("lidar"), frames("other", TRAFFIC[:2])
    alone = dict(online("default", lidar))[1.0]
    both = dict(online("default", merged(lidar, other), sensors={"other": stated}))[1.0]
    for thing, wanted in list(zip(TRAFFIC, doubted, strict=True))[2:]:
        ((_, _, a),), ((_, _, b),) = (rows_on(thing, [(1.0, result)]) for result in (alone, both))
        assert (both.scores[b] < alone.scores[a] - 1e-9) == wanted, thing


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sensors: {camera: {fov: 70}}", "unknown key 'sensors.camera.fov'"),
        ("sensors: {camera: {position: [1]}}", "sensors.camera.position"),
        ("sensors: {camera: {range_m: .nan}}", "sensors.camera.range_m"),
        ("sensors: [camera]", "sensors"),
    ],
)
def test_a_bad_statement_of_a_sensor_is_refused_with_its_place(text, cause, tmp_path):
    (settings := tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(GraeError, match=f"rig.yaml: .*{cause}"):
        Tracker(settings=settings)


def test_every_detection_is_in_a_row_or_counted():
    tracker, counts = Tracker(), Counter()
    stream = merged(frames("lidar"), frames("camera", TRAFFIC[:4], hz=5))
    for _, calls in groupby(stream, lambda frame: frame["timestamp"]):
        for frame in calls:
            result = tracker.update(**frame)
            counts["given"] += len(frame["boxes"])
        counts["rows"] += (~result.predicted).sum()
    assert tracker.left_out["fused"] == 4 * 30
    assert counts["given"] == counts["rows"] + sum(tracker.left_out.values())
