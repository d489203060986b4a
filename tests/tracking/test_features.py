import inspect
import re

import numpy as np
from recording import Recorder, recorded
from support import car, random_weights

from grae3dmot import Tracker
from grae3dmot.models.grae.network import Network
from grae3dmot.tracking.associators.grae.features import AVAILABLE, DECLARED
from grae3dmot.tracking.storage.weights import Weights


def reading(**features):
    card = random_weights("default").card.changed({"features": features})
    return Weights.of(Network(card.model, card.features, len(card.classes)), card)


def test_a_network_gets_the_features_that_it_lists_in_their_order_and_then_the_class():
    recorder = Recorder(reading(node=["log_width", "has_ego", "log_length"]))
    Tracker(recorder).update([car(0)], [0.9], [recorder.classes[1]], 0, ego_pose=[0, 0, 0, 0])
    wanted = [np.log(1.9), 1, np.log(4.5), 0, 1, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(recorder.calls[0].pairs.nodes, [wanted], atol=1e-6)


def test_every_declared_feature_is_finite():
    calls = recorded(reading(**AVAILABLE))
    assert len(calls[-1].pairs.pairs) > 5
    for call in calls:
        assert all(np.isfinite(table).all() for table in (*call.pairs, *call.updated))


def test_features_stay_finite_for_sizes_that_single_precision_cannot_hold():
    tracker = Tracker(recorder := Recorder(reading(**AVAILABLE)))
    for time, size in enumerate([1e-60, 900, 1e-60]):
        tracker.update([[0, 0, 0, size, size, 2, 0], car(5)], [0.9, 0.8], ["car"] * 2, time)
    for call in recorder.calls:
        assert all(np.isfinite(table).all() for table in (*call.pairs, *call.updated))


def test_each_function_assigns_exactly_the_features_that_it_declares():
    for function, names in DECLARED.items():
        assert set(re.findall(r"\bf\.(\w+)", inspect.getsource(function))) == set(names)
