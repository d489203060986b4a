"""A table's units, axes and frame: into our convention, and back again for its tracks."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from grae3dmot.core.boxes import MAX_COORDINATE_M, Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.spatial.geometry import (
    make_poses,
    quaternion_from_yaw,
    rotation_from_quaternion,
    wrap,
    yaw_of,
)
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.table.cells import Cells
from grae3dmot.formats.table.columns import (
    EGO,
    EGO_PLACE,
    EGO_QUATERNION,
    METRES,
    PLACE,
    QUATERNION,
    RADIANS,
    SIZE,
    VELOCITY,
)
from grae3dmot.formats.unused import say_tilted

_OURS_FROM_CAMERA = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def stated_units(cells: Cells, settings: ReadSettings) -> dict[str, str | None]:
    """The unit that its name or an option gives each column of lengths or angles, or else None."""
    options: dict[str, str | None] = {
        **dict.fromkeys((*PLACE, *VELOCITY, *EGO_PLACE), settings.length_unit),
        **dict.fromkeys(SIZE, settings.size_unit or settings.length_unit),
        "yaw": settings.angle_unit,
        "ego_yaw": settings.ego_angle_unit or settings.angle_unit,
    }
    return {name: cells.units.get(name, unit) for name, unit in options.items()}


@dataclass
class Conventions:
    """How one table writes its boxes, in plain values that a scene's `meta` can hold."""

    names: dict[str, str]  # theirs for each column that we use
    scales: dict[str, float]  # metres or radians in one unit of a column
    camera: bool  # x right, y down, z forward, and yaw about y from x, as in KITTI
    in_ego_frame: bool

    @classmethod
    def of(cls, cells: Cells, settings: ReadSettings) -> Self:
        """Checks that `cells` has whole boxes and poses, and sets aside what they don't need."""
        camera = settings.axes == "camera"
        cells.set_aside("vy" if camera else "vz", *(QUATERNION if "yaw" in cells else ()))
        cells.need("class", *PLACE, *SIZE, *(QUATERNION if "qw" in cells else ("yaw",)))
        ground = ("vx", "vz" if camera else "vy")
        for one, other in (ground, ground[::-1]):
            if one in cells:
                cells.need(other, why=f" to go with {one}")
        if posed := any(name in cells for name in EGO):
            turn = EGO_QUATERNION if any(n in cells for n in EGO_QUATERNION) else ("ego_yaw",)
            cells.need(*EGO_PLACE, *turn, why=" to complete the ego's pose")
        stated = stated_units(cells, settings)
        scales = {name: (METRES | RADIANS)[unit] if unit else 1.0 for name, unit in stated.items()}
        return cls(dict(cells.names), scales, camera, posed and settings.box_frame != "world")

    def geometry(self, cells: Cells) -> np.ndarray:
        """Return (rows, 7) boxes in metres and radians with z up, before any pose moves them."""
        if "yaw" in cells:
            yaw = self._turned(self.scaled(cells, "yaw")[:, 0])
        else:
            rotations = rotation_from_quaternion(cells.stack(*QUATERNION))
            up = 1 if self.camera else 2
            say_tilted(cells.path, rotations[:, up, up])
            yaw = yaw_of(self._axes @ rotations)
        return np.column_stack([self._places(cells, PLACE), self.scaled(cells, *SIZE), yaw])

    def velocities(self, cells: Cells) -> np.ndarray | float:
        """Return (rows, 2) ground velocities in m/s on our axes, or NaN if the table has none."""
        if "vx" not in cells:
            return np.nan
        if self.camera:
            return self.scaled(cells, "vz", "vx") * (1, -1)
        return self.scaled(cells, "vx", "vy")

    def poses(self, cells: Cells) -> tuple[np.ndarray, np.ndarray] | None:
        """(P, 4, 4) world from ego, and each row's among them. The world has the boxes' axes."""
        if "ego_x" not in cells:
            return None
        by_quaternion = "ego_qw" in cells
        turn = cells.stack(*EGO_QUATERNION) if by_quaternion else self.scaled(cells, "ego_yaw")
        places = self._places(cells, EGO_PLACE)
        is_new = np.arange(len(cells)) == 0  # a frame's rows mostly follow each other
        for column in (*places.T, *turn.T):
            is_new[1:] |= column[1:] != column[:-1]
        places, turn, rows = places[is_new], turn[is_new], np.cumsum(is_new) - 1
        finite = (abs(np.column_stack([places, turn])) <= MAX_COORDINATE_M).all(1)
        cells.refuse(~finite[rows], "the ego pose is blank or not finite")
        if by_quaternion:
            cells.refuse(~turn.any(1)[rows], "the ego's quaternion is zero")
            turn = np.column_stack([turn[:, 0], turn[:, 1:] @ self._axes.T])
        else:
            turn = quaternion_from_yaw(turn[:, 0] * (-1 if self.camera else 1))
        return make_poses(places, turn), rows

    def columns(self, boxes: Boxes) -> dict[str, np.ndarray]:
        """The inverse of `geometry` and `velocities`, by our names."""
        geometry, yaw = boxes.geometry, self._turned(boxes.geometry[:, 6])
        values = dict(zip(PLACE, (geometry[:, :3] @ self._axes).T, strict=True))
        values |= zip(SIZE, geometry[:, 3:6].T, strict=True)
        if "qw" in self.names:
            turns = quaternion_from_yaw(yaw)[:, [0, 1, 3, 2] if self.camera else [0, 1, 2, 3]]
            values |= zip(QUATERNION, turns.T, strict=True)
        else:
            values["yaw"] = wrap(yaw) if self.camera else yaw
        forward, left = boxes.velocities.T
        values |= {"vx": -left, "vz": forward} if self.camera else {"vx": forward, "vy": left}
        return {name: column / self.scales.get(name, 1) for name, column in values.items()}

    def details(self, tracks: DetailedBoxes, class_names: list[str]) -> dict[str, np.ndarray]:
        """Give the columns of --details. A covariance has the units of the two that it names."""
        # Each of their ground axes: its place among ours, and its sign.
        axes = {"x": (1, -1), "z": (0, 1)} if self.camera else {"x": (0, 1), "y": (1, 1)}
        axes |= {f"v{name}": (place + 2, sign) for name, (place, sign) in axes.items()}
        factor = {name: sign / self.scales[name] for name, (_, sign) in axes.items()}
        vertical, up = ("vy", -1) if self.camera else ("vz", 1)
        columns = {
            "age_s": tracks.ages_s,
            "hits": tracks.hits,
            "unseen_s": tracks.unseen_s,
            "yaw_rate": tracks.yaw_rates * up / self.scales["yaw"],
            vertical: tracks.vertical_velocities * up / self.scales[vertical],
        } | {
            f"cov_{a}_{b}": tracks.covariances[:, axes[a][0], axes[b][0]] * factor[a] * factor[b]
            for a, b in combinations_with_replacement(axes, 2)
        }
        shares = zip(class_names, tracks.class_probabilities.T, strict=True)
        return columns | {f"class_probability_{name}": share for name, share in shares}

    def scaled(self, cells: Cells, *names: str) -> np.ndarray:
        """Return these columns as (rows, names) metres or radians, on the table's own axes."""
        return cells.stack(*names) * [self.scales[name] for name in names]

    @property
    def _axes(self) -> np.ndarray:
        return _OURS_FROM_CAMERA if self.camera else np.eye(3)

    def _places(self, cells: Cells, names: tuple[str, ...]) -> np.ndarray:
        places = self.scaled(cells, *names)
        with np.errstate(invalid="ignore"):  # an infinite value is refused later, with its line
            return places @ self._axes.T if self.camera else places

    def _turned(self, yaw: np.ndarray) -> np.ndarray:
        """Between a camera's yaw and ours, either way."""
        return -yaw - np.pi / 2 if self.camera else yaw
