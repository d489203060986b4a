"""A ROS 2 node that publishes /grae/tracks and /grae/markers. See docs/guides/ros.md.

python examples/ros_node.py --ros-args -r detections:=/your/topic -p world_frame:=odom
python examples/ros_node.py --ros-args -p "topics:=[/lidar/boxes, /camera/boxes]" -p lag:=1.0
"""

import contextlib
from collections.abc import Callable
from functools import partial
from importlib import import_module

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from grae3dmot import LagTracker, RosTracker, Tracker


def message_class(name: str) -> type:
    """Import the class of a type such as "vision_msgs/msg/Detection3DArray"."""
    package, _, message = name.split("/")
    return getattr(import_module(f"{package}.msg"), message)


class TrackerNode(Node):
    """A node that subscribes to detections and transforms, and publishes tracks and markers."""

    def __init__(self) -> None:
        super().__init__("grae")
        topics = self.declare_parameter("topics", ["detections"]).value
        usual = self.declare_parameter("type", "vision_msgs/msg/Detection3DArray").value
        message_types = self.declare_parameter("types", [usual] * len(topics)).value
        if len(message_types) != len(topics):
            raise SystemExit("types: give one for each of the topics")
        model = self.declare_parameter("model", "default").value
        any_number = ParameterDescriptor(dynamic_typing=True)  # lag:=1 is an integer
        lag_s = self.declare_parameter("lag", 0.0, any_number).value
        # With the sensors named, their fusion is compiled now and not in a callback.
        rig = {topic: {} for topic in topics if len(topics) > 1}
        self.tracker = tracker = RosTracker(
            LagTracker(lag_s, model, sensors=rig) if lag_s else Tracker(model, sensors=rig),
            message_types[0],
            self.declare_parameter("world_frame", "odom").value,
            lambda topic, data: outputs[topic].publish(data),
            warn=lambda text: self.get_logger().warning(text, throttle_duration_sec=1.0),
        )
        types = {"/grae/tracks": message_class(tracker.tracked_type), "/grae/markers": MarkerArray}
        outputs = {topic: self.create_publisher(kind, topic, 10) for topic, kind in types.items()}
        # The tracker takes and gives serialised messages, so rclpy builds no Python objects.
        subscribe = partial(self.create_subscription, raw=True)
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        subscribe(TFMessage, "/tf", lambda data: tracker.on_transforms(data), 100)
        subscribe(TFMessage, "/tf_static", lambda data: tracker.on_transforms(data, True), latched)
        for topic, kind in zip(topics, message_types, strict=True):
            sensor = topic if len(topics) > 1 else None
            subscribe(
                message_class(kind), topic, self._callback(sensor, kind), qos_profile_sensor_data
            )

    def _callback(self, sensor: str | None, kind: str) -> Callable[[bytes], None]:
        """Of one argument, since rclpy passes a second to a callback that can take it."""
        return lambda data: self.tracker.on_detections(data, sensor, kind)


if __name__ == "__main__":
    # Ctrl-C then leaves ROS running, so that the last tracks can still be published.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = TrackerNode()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        while rclpy.ok():
            rclpy.spin_once(node, timeout_sec=0.1)
    node.tracker.flush()
