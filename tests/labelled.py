"""A small drive for the labelling formats, and the way to their independent readers."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from support import run_python

BOX = ["x", "y", "z", "length", "width", "height", "yaw"]
TURN = ["ego_qx", "ego_qy", "ego_qz", "ego_qw"]
START_S = 1_700_000_000


def drive(sequences=("first",), frames=8):
    """Tracks in the frame of a tilted ego that turns, far from the origin, with a prediction."""
    rows = []
    for index, sequence in enumerate(sequences):
        for frame in range(frames):
            turn = Rotation.from_euler("zyx", [0.7 + 0.03 * frame, 0.02, -0.01])
            ego = np.array([5000.123456 + 0.8 * frame, -3000.654321 + 0.6 * frame, 12.5])
            for name, kind, start, speed, size in (
                ("7", "car", (18.1234, 14.4321), (6, 4.5), (4.6123, 1.9321, 1.6)),
                ("bus <2>", "bus", (-9.4567, 21.7654), (-2, 1), (11.2, 2.9, 3.3456)),
                ("31", "pedestrian", (3.3333, -8.7777), (0.9, -0.8), (0.7123, 0.6, 1.7543)),
            ):
                place = np.append(np.add(start, np.multiply(speed, frame / 10)), 0)
                place += 5000, -3000, 13.3
                heading = np.arctan2(*turn.as_matrix()[[1, 0], 0])
                own = Rotation.from_euler("z", -heading).apply([*speed, 0])
                rows.append(
                    {
                        "sequence": sequence,
                        "timestamp": START_S + 100 * index + frame / 10,
                        "frame_name": f"lidar/{sequence}_{frame:03d}.pcd",
                        "track_id": name,
                        "class": kind,
                        "score": 0.9 - frame / 100,
                        **dict(
                            zip(
                                BOX,
                                [*turn.inv().apply(place - ego), *size, np.arctan2(own[1], own[0])],
                                strict=True,
                            )
                        ),
                        "vx": own[0],
                        "vy": own[1],
                        "predicted": (name, frame) == ("7", 3),
                        **dict(
                            zip(
                                ["ego_x", "ego_y", "ego_z", *TURN],
                                [*ego, *turn.as_quat()],
                                strict=True,
                            )
                        ),
                    }
                )
    return pd.DataFrame(rows)


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def detections_of(table):
    return table[~table.predicted].drop(columns=["track_id", "predicted"])


def loaded(path):
    table = pd.read_csv(path, dtype={"track_id": str})
    if "timestamp_ns" in table:
        table["timestamp"] = table.timestamp_ns / 1e9
    return table.dropna(subset="x")


def in_world(table):
    """(N, 7) boxes, in order of time and then of length."""
    table = table.sort_values(["timestamp", "length"])
    boxes = table[BOX].to_numpy(copy=True)
    if "ego_x" in table:
        turns = Rotation.from_quat(table[TURN].to_numpy(copy=True))
        boxes[:, :3] = turns.apply(boxes[:, :3]) + table[["ego_x", "ego_y", "ego_z"]].to_numpy()
        boxes[:, 6] += np.arctan2(*turns.as_matrix()[:, [1, 0], 0].T)
    boxes[:, 6] = (boxes[:, 6] + np.pi) % (2 * np.pi) - np.pi
    return boxes


def assert_same(found, wanted, *columns):
    np.testing.assert_allclose(in_world(found), in_world(wanted), atol=1e-4, rtol=0)
    found, wanted = (table.sort_values(["timestamp", "length"]) for table in (found, wanted))
    for name in ("timestamp", *columns):
        if wanted[name].dtype == float:
            np.testing.assert_allclose(found[name], wanted[name], atol=2e-6, rtol=0, err_msg=name)
        else:
            assert list(found[name]) == list(wanted[name]), name


def locked_rows(table):
    """Each locked row's id and frame."""
    own = table[table.locked == 1] if "locked" in table else table[:0]
    frames = ((own.timestamp - START_S) % 100 * 10).round().astype(int)
    return set(zip(own.track_id, frames, strict=True))


def by_reader(code, *arguments):
    """Run code beside the packages of .ci/readers, and return the JSON of its last line."""
    if not (folder := os.environ.get("GRAE_TEST_READERS")):
        pytest.skip("set GRAE_TEST_READERS to a folder, and run .ci/readers")
    output = run_python(code, *arguments, PYTHONPATH=folder, MPLBACKEND="agg")
    return json.loads(output.splitlines()[-1])
