import enum
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import EVERY_TRACK, REPOSITORY, car, released_weights, run_python

from grae3dmot import Associator, GraeError, Pairs, Tracker, candidates
from grae3dmot.core.io.files import save_arrays
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.models.motformer.inputs import features_for
from grae3dmot.models.motformer.network import MotformerNetwork
from grae3dmot.tracking.storage.state_file import SavedState
from grae3dmot.tracking.storage.weights import Card, Weights
from grae3dmot.training.presets import PRESETS


def frame(k):
    """Objects that come and are missed, with a late new class. The stored state is of 0 to 5."""
    shown = [n for n in range(5) if (k + n) % 5 and n <= k]
    boxes = [car(2.0 * k + 0.1 * np.sin(k * n), 6.0 * n, 0.02 * k) for n in shown]
    return {
        "boxes": boxes,
        "scores": [0.8 - 0.1 * n + 0.01 * k for n in shown],
        "classes": [["car", 7, np.int16(3), np.float32(0.1), "é" * (k // 7)][n] for n in shown],
        "timestamp": 1.7e9 + k / 2,
        "velocities": [[4.0, 0.1]] * len(shown),
        "ego_pose": [100, 50, 0, 0.3],
    }


def run(tracker, start, stop):
    return [vars(tracker.update(**frame(k))) for k in range(start, stop)]


def motformer():
    torch.manual_seed(0)
    preset, features = PRESETS["3dmotformer"], features_for(True)
    card = Card(
        model=preset.model, features=features, tracker=preset.train.rollout, classes=["car"]
    )
    return Weights.of(MotformerNetwork(preset.model, features, 1), card)


@pytest.fixture
def saved(tmp_path):
    run(tracker := Tracker(), 0, 6)
    tracker.save(tmp_path / "tracker.state")
    return tmp_path / "tracker.state"


@pytest.mark.parametrize("model", ["default", "kalman", "greedy", motformer])
@pytest.mark.parametrize("stop", [0, 6])
def test_a_restored_tracker_goes_on_exactly(model, stop, tmp_path):
    model = model() if callable(model) else model
    first, second = (Tracker(model, class_map={7: "car"}, **EVERY_TRACK) for _ in range(2))
    run(first, 3, 9)
    first.reset()
    run(first, 0, stop)
    run(second, 2, 12)
    first.save(tmp_path / "state")
    second.restore(str(tmp_path / "state"))
    np.testing.assert_equal(*(vars(t.predict(1.7e9 + 3)) for t in (first, second)))
    ours, theirs = run(first, stop, 12), run(second, stop, 12)
    np.testing.assert_equal(ours, theirs)
    assert ours[-1]["hits"].max() > 5
    assert [*map(repr, ours[-1]["classes"])] == [*map(repr, theirs[-1]["classes"])]
    assert [*map(type, ours[-1]["classes"])] == [*map(type, theirs[-1]["classes"])]
    assert first.left_out == second.left_out


def test_another_process_goes_on_exactly(saved):
    code = """
import json, sys, grae3dmot
tracker = grae3dmot.Tracker()
tracker.restore(sys.argv[1])
print({k: v.tolist() for k, v in vars(tracker.update(**json.loads(sys.argv[2]))).items()})
"""
    given = frame(6) | {"classes": ["car"] * 4}
    run(tracker := Tracker(), 0, 6)
    wanted = {name: column.tolist() for name, column in vars(tracker.update(**given)).items()}
    assert run_python(code, saved, json.dumps(given)).strip() == str(wanted)


def test_a_state_of_format_1_still_opens():
    restored, fresh = (Tracker(released_weights(2), **EVERY_TRACK) for _ in range(2))
    restored.restore(REPOSITORY / "tests/tracking/format_1.state")
    for ours, wanted in zip(run(restored, 6, 10), run(fresh, 0, 10)[6:], strict=True):
        for name in ("ids", "boxes", "scores", "hits", "yaw_rates"):
            np.testing.assert_allclose(ours[name], wanted[name], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "kalman"}, "another model: the weights .*, and not the associator Kalman"),
        ({"nms_iou": 0.5}, r"other rules: nms_iou=0.3 \(here 0.5\)"),
        ({"class_map": {7: "bus"}}, "another class_map"),
    ],
)
def test_another_trackers_state_is_refused(saved, options, message):
    with pytest.raises(GraeError, match=f"tracker.state: was saved .*{message}"):
        Tracker(**options).restore(saved)


@pytest.mark.parametrize("model", ["default", "open", "kalman"])
def test_a_state_of_a_shipped_model_of_format_1_goes_on_with_its_ids(model):
    (tracker := Tracker(model)).restore(
        REPOSITORY / f"tests/tracking/format_1_states/{model}.state"
    )
    assert set(tracker.predict(frame(5)["timestamp"]).ids) >= {1, 2, 3, 4}
    for out in run(tracker, 6, 9):
        detected = out["sources"] >= 0
        assert detected.sum() >= 3  # as many as the release that saved it gave
        np.testing.assert_allclose(out["boxes"][detected, 1], 6 * out["ids"][detected], atol=0.5)


def test_a_column_that_is_newer_than_a_state_starts_at_zero(saved):
    state = SavedState.load(saved)
    arrays = {name: array for name, array in state.arrays.items() if name != "tracks.id"}
    state._replace(arrays=arrays | {"tracks.dropped": np.ones(3)}).save(saved, False)
    (tracker := Tracker()).restore(saved)
    tracks = tracker._rig.first.engine.tracks
    assert tracks["hits"].tolist() == state.arrays["tracks.hits"].tolist() != []
    assert not tracks["id"].any()


def test_weights_are_known_by_their_numbers_and_not_by_their_file(saved):
    weights = Weights.load(SHIPPED["default"])
    Tracker(replace(weights, card=weights.card.changed({"trained_on": []}))).restore(saved)
    next(iter(weights.tensors.values())).flat[0] += 1e-3
    with pytest.raises(GraeError, match="another model"):
        Tracker(weights).restore(saved)


def forged(arrays=None, **header):
    """An edit that renews the checksum."""

    def edit(path):
        state = SavedState.load(path)
        changed = {name: change(state.arrays[name]) for name, change in (arrays or {}).items()}
        SavedState(state.header | header, state.arrays | changed).save(path, False)

    return edit


def bytes_edited(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "cannot be read"),
        (bytes_edited(lambda data: b""), "corrupt"),
        (bytes_edited(lambda data: data[:-9]), "corrupt"),
        (bytes_edited(lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]), "checksum"),
        (bytes_edited(lambda data: data.replace(b'steps\\": 6', b'steps\\": 7')), "checksum"),
        (bytes_edited(lambda data: SHIPPED["default"].read_bytes()), "is a weights file"),
        (lambda path: save_arrays(path, "tracker state", 3, {}, {}), "upgrade grae3dmot"),
        (forged({"tracks.kind": lambda a: a + 10**6}), "tracks.kind holds"),
        (forged({"tracks.last.rival_kind": lambda a: a - 9}), "rival_kind holds"),
        (forged({"reports.class_id": lambda a: a + 9}), "reports.class_id holds"),
        (forged({"tracks.centre": lambda a: a * np.nan}), "tracks.centre holds"),
        (forged({"tracks.hits": lambda a: a[1:]}), "tracks.hits is missing, or"),
        (forged({"tracks.id": lambda a: np.zeros((10**12, 0))}), "tracks.id is missing, or"),
        (forged({"associator.features": lambda a: a[1:]}), "features is missing, or"),
        (forged(classes=[["os.system", "ls"]]), "no class name"),
        (forged(timestamp="soon"), "timestamp"),
    ],
)
def test_a_spoiled_file_is_refused_and_the_tracker_stays_whole(saved, spoil, message):
    spoil(saved)
    tracker, untouched = Tracker(), Tracker()
    run(tracker, 0, 3)
    with pytest.raises(GraeError, match=f"tracker.state: .*{message}"):
        tracker.restore(saved)
    np.testing.assert_equal(run(tracker, 3, 5), run(untouched, 0, 5)[3:])


def test_only_an_earlier_state_is_replaced_without_force(saved):
    tracker, notes = Tracker("kalman"), saved.with_name("notes.txt")
    tracker.save(saved)
    tracker.restore(saved)
    notes.write_text("mine")
    with pytest.raises(GraeError, match=r"not a tracker state that grae wrote.*force=True"):
        tracker.save(notes)
    assert notes.read_text() == "mine"
    tracker.save(notes, force=True)
    tracker.restore(notes)
    assert {path.name for path in saved.parent.iterdir()} == {saved.name, notes.name}


def test_the_trackers_own_inputs_are_never_replaced(tmp_path):
    weights, settings = tmp_path / "weights.safetensors", tmp_path / "rules.yaml"
    weights.write_bytes(SHIPPED["default"].read_bytes())
    settings.write_text("nms_iou: 0.2")
    tracker = Tracker(str(weights), settings=settings)
    for path in (weights, settings):
        with pytest.raises(GraeError, match="is also an input"):
            tracker.save(path, force=True)


def test_a_class_that_would_not_come_back_is_refused(tmp_path):
    tracker = Tracker("kalman")
    tracker.update([car(0)], [0.9], [enum.Enum("Kind", {"CAR": "car"}, type=str).CAR], 0)
    with pytest.raises(GraeError, match=r"Kind.CAR.* cannot be saved"):
        tracker.save(tmp_path / "state")


class Stateless(Associator):
    def associate(self, frame, tracks):
        rows = candidates(frame, tracks)
        return Pairs(*rows, np.ones(len(rows[0])))


class Counting(Stateless):
    def refine(self, frame, tracks):
        self.frames = getattr(self, "frames", 0) + 1


def test_an_associator_of_ones_own_never_loses_its_state_silently(tmp_path):
    Tracker(Stateless()).save(tmp_path / "state")
    Tracker(Stateless()).restore(tmp_path / "state")
    run(tracker := Tracker(Counting()), 0, 2)
    with pytest.raises(GraeError, match=r"Counting .* needs get_state\(\)"):
        tracker.save(tmp_path / "state")


def test_the_manuals_associator_with_a_memory_is_restored(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/guides/extending.md").read_text(), re.S
    )
    exec(blocks[0] + blocks[1], names := {})
    first, second = names["Remembering"](), names["Remembering"]()
    run(tracker := Tracker(first), 0, 6)
    tracker.save(tmp_path / "state")
    (restored := Tracker(second)).restore(tmp_path / "state")
    np.testing.assert_equal(run(restored, 6, 9), run(tracker, 6, 9))
    np.testing.assert_array_equal(first.best_scores, second.best_scores)
