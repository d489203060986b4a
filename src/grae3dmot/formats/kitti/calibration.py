"""The camera, and the ego's poses. Our ego frame is the rectified camera's with z up."""

from pathlib import Path

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Extras
from grae3dmot.core.spatial.geometry import footprint, rotation_from_quaternion
from grae3dmot.formats.kitti.rows import numbers, split_lines

CAMERA_FROM_EGO = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
_SPELLINGS = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam", "Tr_imu_velo": "Tr_imu_to_velo"}
# The calibration doesn't state the image's size, but each recording day has its own focal length.
_IMAGE_SIZES = {707.05: (1224, 370), 707.09: (1226, 370), 718.34: (1238, 374), 718.86: (1241, 376)}
_USUAL_IMAGE_SIZE = (1242, 375)
_EARTH_RADIUS_M = 6378137.0


class Calibration:
    """A sequence's calibration file, under either spelling of its keys."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = {}
        for place, (name, *fields) in split_lines(path):
            self.lines[_SPELLINGS.get(name.rstrip(":"), name.rstrip(":"))] = fields, place

    def matrix(self, name: str) -> np.ndarray:
        """Return the matrix of this name, padded to 4×4."""
        if name not in self.lines:
            raise GraeError(f"{self.path}: has no {name}")
        values, columns = numbers(*self.lines[name]), 3 if name == "R0_rect" else 4
        if len(values) != 3 * columns or not np.isfinite(values).all():
            raise GraeError(f"{self.lines[name][1]}: {name} needs {3 * columns} finite numbers")
        matrix = np.eye(4)
        matrix[:3, :columns] = np.reshape(values, (3, columns))
        return matrix

    def camera(self) -> Extras:
        """Return the colour camera's (3, 4) projection from the ego frame, and its image size."""
        projection = self.matrix("P2")
        size = _IMAGE_SIZES.get(round(float(projection[0, 0]), 2), _USUAL_IMAGE_SIZE)
        return {"projection": (projection @ CAMERA_FROM_EGO)[:3], "image_size": np.array(size)}


def read_poses(path: Path, calibration: Calibration) -> np.ndarray:
    """World from ego, from `oxts` rows or from 3×4 camera-to-first-camera rows."""
    lines = split_lines(path)
    width = 30 if lines and len(lines[0][1]) == 30 else 12
    rows = []
    for place, fields in lines:
        rows.append(numbers(fields, place))
        if len(fields) != width or not np.isfinite(rows[-1]).all():
            raise GraeError(f"{place}: a pose needs 12 finite numbers, or the 30 of oxts")
    table = np.array(rows).reshape(-1, width)
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    if width == 12:
        poses[:, :3] = table.reshape(-1, 3, 4)
        if (bad := abs(np.linalg.det(poses) - 1) > 0.01).any():
            raise GraeError(f"{lines[bad.argmax()][0]}: the pose's 3×3 part is not a rotation")
        return CAMERA_FROM_EGO.T @ poses @ CAMERA_FROM_EGO
    latitude, longitude = np.radians(table[:, :2].T)
    scale = np.cos(latitude[0]) * _EARTH_RADIUS_M  # Mercator, true to scale at the start
    places = [scale * longitude, scale * np.log(np.tan(np.pi / 4 + latitude / 2)), table[:, 2]]
    poses[:, :3, 3] = np.transpose(places) - np.transpose(places)[0]
    poses[:, :3, :3] = _turn(2, table[:, 5]) @ _turn(1, table[:, 4]) @ _turn(0, table[:, 3])
    steps = [calibration.matrix(name) for name in ("R0_rect", "Tr_velo_to_cam", "Tr_imu_to_velo")]
    return poses @ np.linalg.inv(np.linalg.multi_dot(steps)) @ CAMERA_FROM_EGO


def _turn(axis: int, angles: np.ndarray) -> np.ndarray:
    """(N, 3, 3) rotations about one axis: oxts gives roll, pitch and yaw."""
    quaternions = np.zeros((len(angles), 4))
    quaternions[:, 0], quaternions[:, 1 + axis] = np.cos(angles / 2), np.sin(angles / 2)
    return rotation_from_quaternion(quaternions)


def image_boxes(
    geometry: np.ndarray, projection: np.ndarray, image_size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) outlines of ego-frame boxes, cut to the image, and whether each is in view."""
    corners = np.repeat(footprint(geometry), 2, axis=1)
    heights = geometry[:, 2:3] + geometry[:, 5:6] * np.tile([-0.5, 0.5], 4)
    points = np.stack(
        [np.maximum(corners.real, 0.1), corners.imag, heights, np.ones_like(heights)], 2
    )
    pixels = points @ projection.T
    pixels = pixels[..., :2] / pixels[..., 2:]
    boxes = np.hstack([pixels.min(1), pixels.max(1)]).clip(0, np.tile(image_size - 1, 2))
    return boxes, (geometry[:, 0] > 0) & (boxes[:, 2:] > boxes[:, :2] + 1).all(1)
