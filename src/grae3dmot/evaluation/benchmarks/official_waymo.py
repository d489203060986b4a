"""A script for waymo-open-dataset's own environment: TRACKS.bin LABELS.bin SCORES.json."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from waymo_open_dataset import label_pb2
from waymo_open_dataset.metrics.ops import py_metrics_ops
from waymo_open_dataset.metrics.python import config_util_py
from waymo_open_dataset.protos import breakdown_pb2, metrics_pb2


def official_config() -> Any:
    """Build the leaderboard's settings, for LEVEL_2 alone."""
    level_2 = metrics_pb2.Difficulty(levels=[label_pb2.Label.LEVEL_2])
    return metrics_pb2.Config(
        breakdown_generator_ids=[
            breakdown_pb2.Breakdown.OBJECT_TYPE,
            breakdown_pb2.Breakdown.RANGE,
        ],
        difficulties=[level_2, level_2],
        matcher_type=metrics_pb2.MatcherProto.TYPE_HUNGARIAN,
        iou_thresholds=[0.0, 0.7, 0.5, 0.5, 0.5],
        box_type=label_pb2.Label.Box.TYPE_3D,
        score_cutoffs=[index * 0.01 for index in range(101)],
    )


def columns(path: str, side: str) -> dict[str, Any]:
    """Read an Objects file as the arguments for one `side` of Waymo's metrics op."""
    objects = metrics_pb2.Objects.FromString(Path(path).read_bytes()).objects
    fields = "center_x", "center_y", "center_z", "length", "width", "height", "heading"
    boxes = [[getattr(item.object.box, field) for field in fields] for item in objects]
    found = {
        "bbox": np.array(boxes, np.float32).reshape(-1, 7),
        "type": np.array([item.object.type for item in objects], np.uint8),
        "frame_id": np.array([item.frame_timestamp_micros for item in objects], np.int64),
        "sequence_id": np.array([item.context_name for item in objects], object),
        "object_id": np.unique([item.object.id for item in objects], return_inverse=True)[1],
    }
    if side == "prediction":
        found["score"] = np.array([item.score for item in objects], np.float32)
        found["overlap_nlz"] = np.array([item.overlap_with_nlz for item in objects], bool)
    else:
        found["difficulty"] = np.array(
            [o.object.tracking_difficulty_level for o in objects], np.uint8
        )
    return {f"{side}_{name}": column for name, column in found.items()}


def main(tracks: str, labels: str, output: str) -> None:
    """Write each breakdown's figures to `output` as JSON."""
    config = official_config()
    result = py_metrics_ops.tracking_metrics(
        **columns(tracks, "prediction"),
        **columns(labels, "ground_truth"),
        config=config.SerializeToString(),
    )
    keys = "mota", "motp", "miss", "mismatch", "fp"
    summary = {
        name: {key: float(getattr(result, key)[index]) for key in keys}
        for index, name in enumerate(config_util_py.get_breakdown_names_from_config(config))
    }
    Path(output).write_text(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
