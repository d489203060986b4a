from dataclasses import replace

import numpy as np
import pytest
from support import car, scene_of

from grae3dmot.core.boxes import IGNORED, NO_POINTS, Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.evaluation.diagnosis.costs import diagnose

OBJECTS, FRAMES = 12, 20  # of the labels; the scene goes on for ten more


def world():
    """Objects 10 m apart that drive along x at 0 to 11 m/s, with perfect boxes and tracks."""
    frames, ids = np.indices((FRAMES, OBJECTS)).reshape(2, -1)
    boxes = [car(0.1 * f * i, 10.0 * i) for f, i in zip(frames, ids, strict=True)]
    labels = Boxes.of(boxes, ids % 2, ids=ids, frames=frames)
    times = np.arange(FRAMES + 10) * 100_000
    return Scene("s", "", "", ["car", "truck"], times, labels=labels, detections=labels), labels


def moved(boxes, y):
    return boxes.with_(geometry=boxes.geometry + np.outer(y, [0, 1, 0, 0, 0, 0, 0]))


def plant(cause, scene, rows, target):
    """Gives ten rows of one object the error."""
    own = rows.ids == target
    early, late = own & (rows.frames < 10), own & (rows.frames >= 10)
    more = rows[late]
    if cause == "never_detected":
        boxes = scene.detections
        scene = replace(scene, detections=boxes[(boxes.ids != target) | (boxes.frames < 10)])
    changes = {
        "never_detected": lambda: [rows[~late]],
        "not_output": lambda: [rows[~late]],
        "late_starts": lambda: [rows[~early]],
        "false_tracks": lambda: [rows, moved(more, [5] * 10).with_(ids=more.ids + 100)],
        "duplicates": lambda: [rows, moved(more, [0.5] * 10).with_(ids=more.ids + 100)],
        "overlong_predictions": lambda: [rows, more.with_(frames=more.frames + 10)],
        "wrong_class": lambda: [rows.with_(classes=rows.classes ^ late)],
        "switches": lambda: [rows.with_(ids=rows.ids + 100 * late)],
        "placement": lambda: [moved(rows, late * np.where(rows.frames % 2, 0.8, 3.0))],
    }
    return scene, Boxes.concatenate(changes[cause]()).in_frame_order()


PLANTED = (
    *("never_detected", "not_output", "late_starts", "false_tracks", "duplicates"),
    *("overlong_predictions", "wrong_class", "switches", "placement"),
)


def test_perfect_tracks_cost_nothing():
    scene, rows = world()
    found = diagnose("table", [scene], [rows], detected=True)
    assert (found.hota, found.cases) == (100, [])
    assert found.costs == found.counts == dict.fromkeys(PLANTED, 0)


@pytest.mark.parametrize("detected", [True, False])
@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_error_gets_the_whole_cost(cause, detected):
    perfect, (scene, rows) = world(), plant(cause, *world(), target=3)
    scenes, tracks = [perfect[0], replace(scene, name="planted")], [perfect[1], rows]
    found = diagnose("table", scenes, tracks, detected=detected)
    if not detected and cause in ("never_detected", "not_output"):
        cause = "missed"
    loss = 100 - row_scores(scenes, tracks)["hota"]
    assert loss > 0.9
    assert found.costs == pytest.approx(dict.fromkeys(found.costs, 0) | {cause: loss})
    assert found.counts == dict.fromkeys(found.costs, 0) | {cause: 10}
    bearers = [
        [part.name for part in parts if part.costs[cause]] for parts in found.splits.values()
    ]
    assert bearers[:2] == [["truck"], ["30-50 m"]]
    assert bearers[2] == ["1-5 m/s"] or cause == "overlong_predictions"
    (case,) = found.cases
    assert (case.cause, case.scene, case.cost) == (cause, "planted", pytest.approx(loss))
    assert (case.object, case.track) == (None, "103") if "false" in cause else case.object == "3"
    assert case.span_s[0] <= case.time_s <= case.span_s[1]


def test_in_a_mixture_each_cause_costs_what_undoing_it_gains():
    def planted(causes):
        scene, rows = world()
        for cause in causes:
            scene, rows = plant(cause, scene, rows, PLANTED.index(cause))
        return [scene], [rows]

    found = diagnose("table", *planted(PLANTED), detected=True)
    assert found.counts == dict.fromkeys(PLANTED, 10)
    for cause in PLANTED:
        undone = row_scores(*planted([other for other in PLANTED if other != cause]))["hota"]
        assert found.costs[cause] == pytest.approx(undone - found.hota), cause
    assert sorted(case.cause for case in found.cases) == sorted(PLANTED)


def test_a_switch_is_not_charged_for_the_noise_on_its_rows():
    scene, rows = world()
    noisy = moved(rows, np.random.default_rng(0).uniform(-0.6, 0.6, len(rows)))
    found = diagnose("table", [scene], [plant("switches", scene, noisy, 3)[1]])
    assert found.hota + found.costs["switches"] == pytest.approx(
        row_scores([scene], [noisy])["hota"]
    )


def test_two_tracks_that_swap_objects_are_switches():
    scene, rows = world()
    swaps = np.isin(rows.ids, (0, 2)) & (rows.frames >= 14)
    found = diagnose("table", [scene], [rows.with_(ids=np.where(swaps, 2 - rows.ids, rows.ids))])
    assert found.counts["switches"] == 12
    assert found.hota + found.costs["switches"] == pytest.approx(100)
    assert [case.time_s for case in found.cases] == [1.4, 1.4]


def test_a_tail_that_the_detector_gave_is_no_prediction():
    scene, rows = plant("overlong_predictions", *world(), target=3)
    found = diagnose(
        "table", [replace(scene, detections=rows[rows.frames != 25])], [rows], detected=True
    )
    assert (found.counts["false_tracks"], found.counts["overlong_predictions"]) == (10, 0)


@pytest.mark.parametrize("seed", range(6))
def test_in_a_crowd_every_row_has_one_cause_and_mending_all_gives_100(seed):
    random = np.random.default_rng(seed)

    def crowd():
        frames, ids = np.nonzero(random.random((15, 9)) < 0.6)
        boxes = [car(*place) for place in random.uniform(0, 9, (len(ids), 2))]
        return Boxes.of(boxes, random.random(len(ids)) < 0.2, ids=ids, frames=frames)

    scenes = [replace(world()[0], labels=crowd(), detections=crowd()) for _ in range(3)]
    tracks = [crowd(), Boxes.of(), crowd()]
    found = diagnose("table", scenes, tracks, detected=bool(seed % 2))
    findings, corpus = found.findings, found.findings.corpus
    assert found.hota == pytest.approx(row_scores(scenes, tracks)["hota"])
    assert corpus.hota(findings.mended([]))[0] == pytest.approx(found.hota)
    assert corpus.hota(findings.mended(found.costs))[0] == pytest.approx(100)
    assert sorted(findings.row[findings.row >= 0]) == list(range(len(corpus.rows)))
    right = np.count_nonzero(sum(findings.faults.values()) == 0)
    assert sum(found.counts.values()) + right == len(findings.row)
    for cause, cost in found.costs.items():
        rows = findings.mended([cause])
        assert len(set(zip(rows.frames, rows.classes, rows.ids, strict=True))) == len(rows)
        for parts in found.splits.values():
            assert sum(part.costs[cause] for part in parts) == pytest.approx(cost)


def test_no_tracks_at_all_are_all_misses_and_no_labels_are_refused():
    scene, rows = world()
    assert diagnose("table", [scene], [Boxes.of()]).costs["missed"] == pytest.approx(100)
    with pytest.raises(GraeError, match="no labels"):
        diagnose("table", [replace(scene, labels=Boxes.of())], [rows])


def test_map_coordinates_without_a_pose_have_no_range():
    scene, rows = world()
    rows = moved(rows, [5000] * len(rows))
    found = diagnose("table", [replace(scene, labels=rows)], [rows])
    assert [part.name for part in found.splits["range"]] == ["unknown"]


def test_nuscenes_leaves_out_weak_tracks_and_what_the_benchmark_ignores():
    scene = scene_of(frames=3)
    scene.poses, scene.extras = np.tile(np.eye(4), (3, 1, 1)), {"racks": np.zeros((0, 11))}
    kind = scene.class_names.index("car")
    boxes = [car(10), car(20), car(30), car(60)]
    scene.labels = Boxes.of(boxes, kind, ids=range(4), flags=[0, NO_POINTS, NO_POINTS, 0])
    boxes = [car(10), car(20), car(0, 55), car(0, 10), car(0, 20)]
    rows = Boxes.of(boxes, kind, [0.7, 0.9, 0.9, 0.2, 0.1], ids=range(5))
    found = diagnose("nuscenes", [scene], [rows])
    assert (found.hota, found.as_json()["min_scores"]) == (100, {"car": 0.7})
    assert diagnose("nuscenes", [scene], [rows], min_score=0.15).counts["false_tracks"] == 1


def test_waymo_excuses_only_unmatched_rows_in_no_label_zones():
    scene = replace(world()[0], class_names=["vehicle", "sign"])
    scene.labels = Boxes.of([car(10), car(20)], [0, 1], ids=[0, 1])
    boxes, frames = [car(10), car(30), car(40)], [0, 0, len(scene)]
    rows = Boxes.of(boxes, ids=range(3), frames=frames, flags=[IGNORED, IGNORED, 0])
    found = diagnose("waymo", [scene], [rows], min_score=0)
    assert {cause: count for cause, count in found.counts.items() if count} == {"false_tracks": 1}
