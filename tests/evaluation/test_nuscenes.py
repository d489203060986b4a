"""Our nuScenes scores against the devkit's."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import CommandFailed, car, scene_of

from grae3dmot import Tracker, evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.evaluation.benchmarks.nuscenes import prepare
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.simulation.native import write_nuscenes

nuscenes = load_format("nuscenes")


def assert_same_summary(ours, theirs, tolerance=1e-6):
    for metric, by_class in theirs["label_metrics"].items():
        found = [*(ours["label_metrics"][metric][name] for name in by_class), ours[metric]]
        wanted = [*by_class.values(), theirs[metric]]
        np.testing.assert_allclose(
            np.array(found, float), np.array(wanted, float), 0, tolerance, err_msg=metric
        )


def both_scores(grae, tracks, root, split):
    pytest.importorskip("nuscenes", reason="needs the nuscenes extra")
    command = (
        "evaluate",
        tracks,
        "--dataset",
        "nuscenes",
        "--root",
        root,
        "--split",
        split,
        "--json",
    )
    return json.loads(grae(*command)), json.loads(grae(*command, "--official"))


def awkward_scene(seed):
    """Gaps, racks, labels without points, and tracks with ties, twins, swaps and class changes."""
    rng = np.random.default_rng(seed)
    scene = scene_of(seed, frames=9, objects=22)
    labels = scene.labels[
        (rng.random(len(scene.labels)) > 0.1) & np.isin(scene.labels.classes, (0, 2, 3, 4))
    ]
    racks = labels[np.isin(labels.classes, (0, 3)) & (rng.random(len(labels)) < 0.3)]
    racks.geometry[:, 3:] = 3.0, 1.5, 2.0, rng.uniform(-3, 3)
    racks.geometry[:, :2] += rng.normal(0, 0.7, (len(racks), 2))
    racks.classes[:], racks.ids = 7, racks.ids + 1000
    scene.labels = Boxes.concatenate([labels, racks]).in_frame_order()
    copies = []
    for copy in range(3):
        boxes = labels[rng.random(len(labels)) > 0.3]
        boxes.geometry[:, :2] += rng.normal(0, 0.8, (len(boxes), 2))
        boxes.ids = (
            np.where(boxes.frames > rng.integers(3, 9), rng.permutation(99)[boxes.ids], boxes.ids)
            + 100 * copy
        )
        boxes.scores = rng.choice([0.3, 0.5, 0.7], 400)[boxes.ids]
        boxes.classes = np.where(rng.random(len(boxes)) < 0.05, 6, boxes.classes)
        copies.append(
            boxes[(boxes.classes != 3) | (seed % 2 == 0)]
        )  # odd seeds never find one class
    twins = copies[0][copies[0].ids % 3 == 0]
    tracks = Boxes.concatenate([*copies, twins.with_(ids=twins.ids + 300)])
    points = (rng.random(len(scene.labels)) > 0.15).astype(int)
    return scene, points, tracks[rng.permutation(len(tracks))].in_frame_order()


@pytest.mark.parametrize("seed", range(4))
def test_awkward_cases_equal_the_devkit(grae, tmp_path, seed):
    cases = [awkward_scene(seed + offset) for offset in (0, 100)]
    write_nuscenes(tmp_path, {"own": [(scene, points) for scene, points, _ in cases]})
    nuscenes.write_tracks(
        tmp_path / "t.json", [(scene, tracks) for scene, _, tracks in cases], Provenance()
    )
    ours, theirs = both_scores(grae, tmp_path / "t.json", tmp_path, "own")
    assert theirs["ids"] > 0
    assert theirs["label_metrics"]["amota"]["bus"] is None
    assert_same_summary(ours, theirs)


def test_our_own_output_equals_the_devkit(grae, tmp_path):
    scene = scene_of(5, frames=8, objects=14)
    write_nuscenes(tmp_path, {"own": [(scene, np.ones(len(scene.labels), int))]})
    grae(
        "track",
        tmp_path / "detections/simulated/own.json",
        "-o",
        tmp_path / "t.json",
        "--root",
        tmp_path,
        "--split",
        "own",
    )
    assert_same_summary(*both_scores(grae, tmp_path / "t.json", tmp_path, "own"))


def test_perfect_tracks_differ_from_the_devkit_by_no_more_than_its_rounding(grae, tmp_path):
    # The devkit takes the root of |a|² − 2a·b + |b|². At zero that leaves up to 1e-4 m of
    # rounding 2 km from the map's origin, and how much depends on the BLAS kernel.
    scene = scene_of(5, frames=4, objects=8)
    write_nuscenes(tmp_path, {"own": [(scene, np.ones(len(scene.labels), int))]})
    (read,) = nuscenes.read_scenes(Source(tmp_path, "own"), True)
    nuscenes.write_tracks(tmp_path / "t.json", [(read, read.labels)], Provenance())
    ours, theirs = both_scores(grae, tmp_path / "t.json", tmp_path, "own")
    assert ours["amota"] == theirs["amota"] == pytest.approx(1)
    assert_same_summary(ours, theirs, tolerance=1e-4)


def test_gaps_are_filled_with_the_weights_swapped():
    scene = replace(scene_of(frames=5), timestamps_us=np.arange(5) * 500_000)
    filled = prepare(scene, Boxes.of([car(2), car(6)], ids=0, frames=[0, 4], scores=[0.2, 0.6]))
    assert filled.geometry[:, 0].tolist() == [2, 5, 4, 3, 6]
    assert filled.scores == pytest.approx([0.4] * 5)


def test_mctrack_gets_the_devkits_published_figures(grae, real_data):
    root = real_data / "nuscenes"
    tracks = root / "peer_results/mctrack_dev_val.json"
    scores = json.loads(grae("evaluate", tracks, "--root", root, "--split", "dev_val", "--json"))
    wanted = {
        "amota": 0.6715,
        "amotp": 0.6387,
        "mota": 0.5757,
        "recall": 0.6768,
        "ids": 53,
        "frag": 92,
    }
    assert {name: round(scores[name], 4) for name in wanted} == wanted


@pytest.fixture
def submission(grae, mini, tmp_path):
    """Edits a valid submission, then scores it."""
    path, where = tmp_path / "t.json", ("--root", mini / "nuscenes", "--split", "sim_val")
    grae(
        "track",
        mini / "nuscenes/detections/simulated/sim_val.json",
        "-o",
        path,
        *where,
        "--model",
        "greedy",
    )

    def run(edit, *more):
        content = json.loads(path.read_text())
        edit(content, next(iter(content["results"].values())))
        path.write_text(json.dumps(content))
        return grae("evaluate", path, *where, *more)

    return run


def test_no_boxes_at_all_scores_zero(submission):
    scores = json.loads(
        submission(lambda file, _: file.update(results={k: [] for k in file["results"]}), "--json")
    )
    assert (scores["amota"], scores["amotp"], scores["tp"], scores["recall"]) == (0, 2, 0, 0)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file, first: file["results"].popitem(), "1 of the 144 sample tokens .* missing"),
        (lambda file, first: file.update(results={"other": []}), "another split"),
        (lambda file, first: first.extend([first[0]] * 500), "allows 500"),
        (lambda file, first: first.append(first[0]), "tracking_id .*one id twice"),
        (
            lambda file, first: first[1].update(detection_name=first[1].pop("tracking_name")),
            "box 1: .*holds detections",
        ),
        (lambda file, first: first[0].update(tracking_name="tram"), "'tram' is not one of"),
        (lambda file, first: first[0].pop("tracking_id"), "no tracking_id"),
        (lambda file, first: first[0].update(tracking_score=float("nan")), "score is missing"),
        (lambda file, first: file["grae3dmot"].update(format_version=2), "upgrade"),
    ],
)
def test_bad_submissions_are_named(submission, edit, message):
    with pytest.raises(CommandFailed, match=f"t.json: .*{message}"):
        submission(edit)


def test_unseen_scenes_come_first(submission, mini):
    scenes = list(
        nuscenes.read_scenes(
            Source(
                mini / "nuscenes", "sim_val", mini / "nuscenes/detections/simulated/sim_val.json"
            ),
            True,
        )
    )

    def seen(count):
        return lambda file, _: file["grae3dmot"].update(trained_on=[s.name for s in scenes[:count]])

    scores = json.loads(submission(seen(2), "--json"))
    tracker = Tracker("greedy", **load_format("nuscenes").rules)
    wanted = evaluation.score("nuscenes", scenes[2:], list(map(tracker.track_scene, scenes[2:])))
    assert next(iter(scores)) == "unseen"
    assert scores["unseen"]["amota"] == pytest.approx(wanted.main_score) != scores["amota"]
    assert submission(seen(2)).startswith("On the 4 scenes that the weights have not seen")
    assert submission(seen(6)).startswith("No unseen scenes")
