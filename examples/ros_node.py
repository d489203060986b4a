"""A ROS 2 node that publishes /grae/tracks and /grae/markers. See docs/guides/ros.md.

python examples/ros_node.py --ros-args -r detections:=/your/topic -p world_frame:=odom
"""

import contextlib
from functools import partial
from importlib import import_module

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from grae3dmot import RosTracker, Tracker


def message_class(name: str) -> type:
    """Import the class of a type such as "vision_msgs/msg/Detection3DArray"."""
    package, _, message = name.split("/")
    return getattr(import_module(f"{package}.msg"), message)


class TrackerNode(Node):
    """A node that subscribes to detections and transforms, and publishes tracks and markers."""

    def __init__(self) -> None:
        super().__init__("grae")
        message_type = self.declare_parameter("type", "vision_msgs/msg/Detection3DArray").value
        tracker = RosTracker(
            Tracker(self.declare_parameter("model", "default").value),
            message_type,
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
        subscribe(
            message_class(message_type),
            "detections",
            tracker.on_detections,
            qos_profile_sensor_data,
        )


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(TrackerNode())
