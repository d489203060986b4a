import json

import numpy as np
import pytest
from support import car, scene_of

from grae3dmot import Tracker, evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import table
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

tables = load_format("table")


def by_trackeval(scenes, tracks, kinds=None):
    metrics = pytest.importorskip("trackeval", reason="needs the kitti extra").metrics
    any_match = {"THRESHOLD": 1e-6, "PRINT_CONFIG": False}
    sequences = []
    for scene, boxes in zip(scenes, tracks, strict=True):
        for kind in kinds or range(len(scene.class_names)):
            data, places = {"num_timesteps": len(scene)}, []
            for name, rows in (("gt", scene.labels), ("tracker", boxes)):
                rows = rows[rows.classes == kind]
                distinct, ids = np.unique(rows.ids, return_inverse=True)
                frames = [rows.frames == frame for frame in range(len(scene))]
                data |= {f"num_{name}_ids": len(distinct), f"num_{name}_dets": len(rows)}
                data[f"{name}_ids"] = [ids[frame] for frame in frames]
                places.append([rows.xy[frame] @ [1, 1j] for frame in frames])
            data["similarity_scores"] = [
                (1 - abs(a[:, None] - b) / 2).clip(0) for a, b in zip(*places, strict=True)
            ]
            sequences.append(data)
    hota, clear, identity = (
        metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, sequences))))
        for metric in (metrics.HOTA(), metrics.CLEAR(any_match), metrics.Identity(any_match))
    )
    return {
        "hota": 100 * hota["HOTA"].mean(),
        "idf1": 100 * identity["IDF1"],
        "mota_all_rows": 100 * clear["MOTA"],
        "false_rows": 100 * (1 - clear["CLR_Pr"]),
        "switches": clear["IDSW"],
    }


def scene_with(labels, frames, step_s=0.1, classes=("car",)):
    times = np.arange(frames) * round(step_s * 1e6)
    return Scene("", "", "", list(classes), times, labels=labels, label_names=list("abcdefghij"))


def standing(frames, y=0.0, identity=0, **columns):
    frames = list(frames)
    return Boxes.of([car(0, y)] * len(frames), ids=identity, frames=frames, **columns)


def crowd(random, frames=25, objects=9):
    """Boxes scattered so tightly that most matches are contested, with some empty frames."""
    present = random.random((frames, objects)) < 0.6
    present[random.random(frames) < 0.2] = False
    frames, ids = np.nonzero(present)
    geometry = np.tile(car(0), (len(ids), 1))
    geometry[:, :2] = random.uniform(0, 4, (len(ids), 2))
    return Boxes.of(geometry, random.random(len(ids)) < 0.3, ids=ids, frames=frames)


@pytest.mark.parametrize("seed", range(8))
def test_crowds_score_as_in_trackeval_overall_and_by_class(seed):
    random = np.random.default_rng(seed)
    scenes = [scene_with(crowd(random), 25, classes=("car", "bus")) for _ in range(3)]
    tracks = [crowd(random) for _ in scenes]
    wanted, report = by_trackeval(scenes, tracks), evaluation.score("table", scenes, tracks)
    assert table.row_scores(scenes, tracks) == pytest.approx(wanted)
    assert report.main_score == pytest.approx(wanted["hota"])
    buses = {name: report.by_class["bus"][name] for name in wanted}
    assert buses == pytest.approx(by_trackeval(scenes, tracks, [1]))


def test_simulated_traffic_scores_as_in_trackeval():
    scenes = [scene_of(seed, 20) for seed in range(3)]
    tracks = [Tracker("greedy").track_scene(scene) for scene in scenes]
    assert table.row_scores(scenes, tracks) == pytest.approx(by_trackeval(scenes, tracks))


def test_a_worked_example_with_a_switch_and_weak_false_rows():
    """One object for 10 frames has two tracks of 5. Ten weak rows are on nothing."""
    tracks = [standing(range(5)), standing(range(5, 10), 0, 1)]
    tracks.append(standing(range(10), 30, 2, scores=0.01))
    report = evaluation.score(
        "table", [scene_with(standing(range(10)), 10)], [Boxes.concatenate(tracks)]
    )
    assert list(report.overall)[5] == "amota"
    assert dict(list(report.overall.items())[:5]) == pytest.approx(
        # DetA and AssA are both 1/2, and the best single track has 5 of the 10 + 20 boxes.
        {"hota": 50, "idf1": 100 / 3, "mota_all_rows": -10, "false_rows": 50, "switches": 1}
    )
    assert report.summary["mota"] == pytest.approx(0.9)  # a fraction, at the best threshold


def test_no_rows_and_rows_of_an_unlabelled_class():
    scene = scene_with(standing(range(4)), 4, classes=("car", "bus", "tram"))
    assert evaluation.score("table", [scene], [Boxes.of()]).main_score == 0
    both = Boxes.concatenate([scene.labels, standing(range(4), 0, 1, classes=1)])
    report = evaluation.score("table", [scene], [both])
    assert (report.overall["false_rows"], report.overall["amota"]) == (50, 1)
    np.testing.assert_equal([own["hota"] for own in report.by_class.values()], [100, 0, np.nan])


def test_an_object_that_is_away_is_not_missed_and_waits_are_in_real_seconds():
    seen = [*range(10), *range(90, 100)]
    scene = scene_with(Boxes.concatenate([standing(range(100), 20, 1), standing(seen)]), 100)
    perfect = evaluation.score("table", [scene], [scene.labels]).overall
    assert [perfect[name] for name in ("gt", "recall", "fp", "tid", "hota")] == [120, 1, 0, 0, 100]
    late = scene.labels[(scene.labels.frames >= 4) & ~np.isin(scene.labels.frames, range(20, 28))]
    figures = evaluation.score("table", [scene], [late]).overall
    assert (figures["tid"], figures["lgd"]) == pytest.approx((0.4, (0.8 + 0.4) / 2))


def test_the_commands_lead_with_every_row_and_keep_the_earlier_keys(grae, tmp_path):
    def write(name, frames):
        rows = [
            f"{drive},{frame / 10},1,car,0.9,0,0,0.8,4.5,1.9,1.6,0\n"
            for drive in range(6)
            for frame in range(frames(drive))
        ]
        header = "sequence,timestamp,track_id,class,score,x,y,z,length,width,height,yaw\n"
        (tmp_path / name).write_text(header + "".join(rows))
        return tmp_path / name

    labels, short = write("labels.csv", lambda _: 10), write("short.csv", lambda drive: 3 + drive)
    summary = json.loads(grae("evaluate", short, "--labels", labels, "--json"))
    assert (summary["mota_all_rows"], summary["mota"]) == pytest.approx((55, 0.55))
    assert summary["idf1"] == summary["label_metrics"]["idf1"]["car"] == pytest.approx(6600 / 93)
    text = grae("evaluate", short, "--labels", labels)
    assert text.isascii()
    assert text.index("hota") < text.index("switches\n") < text.index("amota")
    gap = json.loads(grae("compare", short, labels, "--labels", labels, "--json"))["metrics"]
    assert 0 < gap["hota"]["low"] < 100 - summary["hota"] < gap["hota"]["high"]
    assert {"idf1", "mota_all_rows", "false_rows", "switches", "amota"} < set(gap)


@pytest.mark.parametrize("name", ["velocity_crn/crn", "nuscenes/sparsedrive"])
def test_real_tables_score_as_in_trackeval(real_data, name):
    folder, detector = (real_data / "tables" / name).parent, name.partition("/")[2]
    detections = folder / "detections" / detector / "val.csv"
    scenes = list(
        tables.read_scenes(Source(None, None, detections, folder / "labels/val.csv"), True)
    )
    tracks = [Tracker("greedy").track_scene(scene) for scene in scenes]
    found, wanted = evaluation.score("table", scenes, tracks).overall, by_trackeval(scenes, tracks)
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.05)
