"""examples/ros_node.py, with stand-ins for rclpy, which cannot be installed without ROS."""

import runpy
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from bags import AUTOWARE, at, autoware_object, boxes, driving, parked
from support import REPOSITORY

from grae3dmot.formats.ros.definitions import VISION, decode

TIMES = np.arange(20) / 10


def run_node(monkeypatch, entries, **parameters):
    """Play the entries, press Ctrl-C, and return the published tracks."""
    callbacks, sent, waiting = {}, [], sorted(entries, key=lambda entry: entry[2])

    class Node:
        def __init__(self, name):
            self.get_logger = MagicMock()

        def declare_parameter(self, name, default, descriptor=None):
            return SimpleNamespace(value=parameters.get(name, default))

        def create_publisher(self, kind, topic, depth):
            return SimpleNamespace(publish=lambda data: sent.append((topic, data)))

        def create_subscription(self, kind, topic, callback, qos, raw):
            callbacks[topic.strip("/")] = callback

    def spin_once(node, timeout_sec):
        if not waiting:
            raise KeyboardInterrupt
        topic, _, _, data = waiting.pop(0)
        callbacks[topic.strip("/")](data)

    ros = MagicMock(Node=Node, spin_once=spin_once, ExternalShutdownException=EOFError)
    packages = (
        "rcl_interfaces",
        "tf2_msgs",
        "visualization_msgs",
        "vision_msgs",
        AUTOWARE.split("/")[0],
    )
    modules = [f"rclpy.{part}" for part in ("executors", "node", "qos", "signals")]
    for name in ("rclpy", *modules, *packages, *(f"{package}.msg" for package in packages)):
        monkeypatch.setitem(sys.modules, name, ros)
    runpy.run_path(str(REPOSITORY / "examples/ros_node.py"), run_name="__main__")
    return [decode(data, VISION) for topic, data in sent if topic == "/grae/tracks"]


def test_without_parameters_it_tracks_the_topic_detections(monkeypatch):
    found = run_node(monkeypatch, driving(0, 2) + parked(TIMES))
    assert [len(message.detections) for message in found] == [1] * 20


def test_two_topics_of_two_types_with_a_delay_are_flushed_at_the_end(monkeypatch):
    camera = [boxes(at(t), [autoware_object((9, 9, 0))], "odom", AUTOWARE, "/b") for t in TIMES]
    entries = driving(0, 2) + parked(TIMES, topic="/a") + camera
    found = run_node(monkeypatch, entries, topics=["/a", "/b"], types=[VISION, AUTOWARE], lag=1)
    assert [len(message.detections) for message in found] == [2] * 20
    with pytest.raises(SystemExit, match="one for each of the topics"):
        run_node(monkeypatch, entries, topics=["/a", "/b"], types=[VISION])
