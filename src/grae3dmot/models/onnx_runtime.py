"""Runs an exported network on onnxruntime."""

import os
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.models.motformer.inputs import Inputs
from grae3dmot.models.onnx_graph import MESSAGES, plain_graph
from grae3dmot.models.stages import PAIR_OUTPUTS, TRACK_OUTPUTS, PairInputs, TrackInputs

# Only this variable stops all of onnxruntime's telemetry, and only before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

_INPUT_NAMES = {"grae": PairInputs._fields, "3dmotformer": Inputs._fields}


class OnnxRuntime:
    """A `Runtime` on the CPU, with a session for each stage. `place` names the file in errors."""

    can_batch = True

    def __init__(self, graph: bytes, place: str, threads: int, family: str = "grae") -> None:
        self._arguments = graph, place, threads, family
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_mem_pattern = False  # it would keep a plan for every size of frame
        model = plain_graph(graph, place)
        names = [output.name for output in model.graph.output]
        first = _INPUT_NAMES[family], [n for n in names if n not in TRACK_OUTPUTS]
        try:
            self._pairs = _Stage(model, *first, options)
            if TRACK_OUTPUTS[0] in names:
                inputs = *TrackInputs._fields, *PAIR_OUTPUTS[1:], "pair_tracks"
                self._tracks = _Stage(model, inputs, list(TRACK_OUTPUTS), options)
        except Exception as error:  # onnxruntime's errors have no common type
            raise GraeError(f"{place}: corrupt: its graph cannot be run: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be copied to another process, so that one starts its own."""
        return type(self), self._arguments

    def score_pairs(self, inputs: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        """Run the graph up to the assignment."""
        return self._pairs.run(inputs)

    def run_track_head(
        self, inputs: TrackInputs, m: np.ndarray, z: np.ndarray, pair_tracks: np.ndarray
    ) -> list[np.ndarray]:
        """Run the rest of the graph, from the first stage's m_i (N, C) and z_ij (E, C)."""
        return self._tracks.run((*inputs, m, z, pair_tracks))


class _Stage:
    """The part of a graph that lies between some of its inputs and outputs."""

    def __init__(
        self, model: Any, inputs: tuple[str, ...], outputs: list[str], options: Any
    ) -> None:
        whole, needed, nodes = model.graph, set(outputs), []
        for node in reversed(whole.node):
            if not needed.isdisjoint(node.output) and set(node.output).isdisjoint(inputs):
                nodes.append(node)
                needed.update(node.input)
        values = {value.name: value for value in (*whole.input, *whole.output)}
        self.inputs = [(place, name) for place, name in enumerate(inputs) if name in needed]
        self.outputs = outputs
        graph = MESSAGES["Graph"](
            name=whole.name,
            node=nodes[::-1],
            initializer=[tensor for tensor in whole.initializer if tensor.name in needed],
            input=[values[name] for _, name in self.inputs],
            output=[values[name] for name in outputs],
        )
        part = MESSAGES["Model"](
            ir_version=model.ir_version, opset_import=model.opset_import, graph=graph
        )
        session = onnxruntime.InferenceSession(
            part.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        # The session that it wraps checks the inputs too, and the wrapper costs a tenth of a call.
        self._run = getattr(session, "_sess", session).run

    def run(self, arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        return self._run(self.outputs, {name: arrays[place] for place, name in self.inputs}, None)
