import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from recording import Recorder
from support import car, feed, random_weights, scene_of

from grae3dmot import Tracker
from grae3dmot.models.folding import folded
from grae3dmot.models.onnx_runtime import OnnxRuntime


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("default", {}),
        ("default", {"rounds": 2, "edge": "f_j-f_i", "spatial_radius": 5}),
        ("default", {"track_feature": False, "edge": "g_i", "other_class_candidates": 2}),
        ("default", {"track_head": False, "edge": "f_i"}),
        ("default", {"neighbours": 0, "candidates": 0}),
        ("paper", {"width": 32}),
        ("paper", {"width": 32, "track_feature": False, "spatial_radius": 5}),
    ],
    ids=str,
)
def test_the_export_equals_the_module_on_frames_of_any_size(preset, changes):
    weights = random_weights(preset, **changes)
    tracker = Tracker(recorder := Recorder(weights))
    feed(tracker, scene_of(frames=4))
    tracker.reset()
    for time, count in enumerate([0, 1, 0, 1, 2]):
        tracker.update([car(9 * n) for n in range(count)], [0.9] * count, ["car"] * count, time)
    runtime = OnnxRuntime(weights.exported(), "the export", 1)
    for call in recorder.calls:
        found = runtime.score_pairs(call.pairs)
        if call.updated:
            found += runtime.run_track_head(call.updated, *found[1:], call.pairs.pair_tracks)
        for array, (name, wanted) in zip(found, call.outputs.items(), strict=True):
            assert array.shape == wanted.shape, name
            np.testing.assert_allclose(array, wanted, atol=1e-4, err_msg=name)


def test_folding_joins_linear_layers_unless_the_inner_ones_output_is_read():
    text = """
    <ir_version: 8, opset_import: ["" : 18]>
    layers (float[N, 1] x) => (float[N, 1] b, float[N, 1] c)
    <float[1, 1] w = {2}, float[1] bias = {3}> {
        a = Gemm(x, w, bias)
        b = Gemm<transB = 1>(a, w, bias)
        c = MatMul(b, w)
    }"""
    model = onnx.load_from_string(folded(onnx.parser.parse_model(text).SerializeToString()))
    assert [node.input[0] for node in model.graph.node] == ["x", "b"]
    found = ReferenceEvaluator(model).run(None, {"x": np.float32([[0], [1]])})
    assert np.ravel(found).tolist() == [9, 13, 18, 26]
