"""Runs in waymo-open-dataset's environment and writes a tiny segment with that package's classes.

The results are in official_waymo/. Every number in them is made up.
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from waymo_open_dataset import dataset_pb2
from waymo_open_dataset.protos import metrics_pb2
from waymo_open_dataset.v2.perception.compat_v1 import box, interfaces, pose

NAME = "123_0_20"


def frames():
    """The ego heads north at 10 m/s past a vehicle, a pedestrian, a sign and an empty box."""
    for index in range(3):
        frame = dataset_pb2.Frame(timestamp_micros=1_500_000_000_000_000 + 100_000 * index)
        frame.context.name = NAME
        frame.pose.transform.extend([0, -1, 0, 500, 1, 0, 0, 700 + index, 0, 0, 1, 0, 0, 0, 0, 1])
        frame.images.add(image=bytes(300))
        for name, kind, left, points, level in (
            ("parked", 1, 3, 90, 0),
            ("sparse", 2, -4, 5, 0),
            ("marked", 4, 8, 40, 2),
            ("sign", 3, 6, 9, 0),
            ("empty", 1, 15, 0, 0),
        ):
            label = frame.laser_labels.add(id=name, type=kind, num_lidar_points_in_box=points)
            if level:
                label.detection_difficulty_level = label.tracking_difficulty_level = level
            shape = label.box
            shape.center_x, shape.center_y, shape.center_z = 20 - index, left, 1
            shape.length, shape.width, shape.height, shape.heading = 4, 2, 1.5, 0.25
        yield frame


def write_parquet(path, components):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [component.to_flatten_dict() for component in components]
    pq.write_table(pa.Table.from_pylist(rows, components[0].schema()), path)


def main(folder):
    (folder / "v1").mkdir(parents=True, exist_ok=True)
    detections, boxes, poses = metrics_pb2.Objects(), [], []
    with tf.io.TFRecordWriter(
        str(folder / f"v1/segment-{NAME}_with_camera_labels.tfrecord")
    ) as writer:
        for frame in frames():
            writer.write(frame.SerializeToString())
            source = interfaces.FrameComponentSrc(frame=frame)
            poses += pose.VehiclePoseFrameExtractor()(source)
            for label in frame.laser_labels:
                source = interfaces.LiDARLabelComponentSrc(frame=frame, lidar_label=label)
                boxes += box.LiDARBoxComponentExtractor()(source)
            found = detections.objects.add(
                score=0.75, context_name=NAME, frame_timestamp_micros=frame.timestamp_micros
            )
            found.object.type = 1
            found.object.box.CopyFrom(frame.laser_labels[0].box)
    (folder / "detections.bin").write_bytes(detections.SerializeToString())
    write_parquet(folder / f"v2/lidar_box/{NAME}.parquet", boxes)
    write_parquet(folder / f"v2/vehicle_pose/{NAME}.parquet", poses)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
