"""The tree of coordinate systems, with the world and the ego among them."""

import numpy as np
from scipy.spatial.transform import Rotation

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.openlabel.document import OpenLabel, Transform, TransformData
from grae3dmot.formats.settings import ReadSettings

_MAX_DEPTH = 64
_RIGID = 1e-2  # how far from orthonormal a rotation may be; rounding to three digits does less


class Systems:
    """Finds the world and the ego for cuboids in the `used` systems, and the way between them."""

    def __init__(
        self, place: str, document: OpenLabel, used: set[str], settings: ReadSettings
    ) -> None:
        declared = document.coordinate_systems
        pairs = {
            (transform.src, transform.dst): None
            for frame in document.frames.values()
            if frame.frame_properties
            for transform in frame.frame_properties.transforms.values()
        }
        # A parent counts only if the file says where its child lies in it.
        self._parents: dict[str, str] = {}
        self._fixed: dict[str, np.ndarray] = {}
        for name, system in declared.items():
            if system.parent and system.pose_wrt_parent:
                self._fixed[name] = _matrix(system.pose_wrt_parent, f"{place}: {name}")
            ways = {(name, system.parent), (system.parent, name)}
            if system.parent and (system.pose_wrt_parent or ways & pairs.keys()):
                self._parents[name] = system.parent
        for start, end in pairs:
            if self._parents.get(end) != start:
                self._parents.setdefault(start, end)
        known = {*declared, *used, *self._parents, *self._parents.values()}
        for unknown in {settings.world_frame, settings.ego_frame} - {None, *known}:
            raise GraeError(
                f"{place}: has no coordinate system {unknown!r}, only {listing(sorted(known))}"
            )
        self._lines = {name: self._line(name, place) for name in known}
        if len(roots := {self._lines[name][-1] for name in used}) > 1:
            raise GraeError(
                f"{place}: has cuboids in {listing(map(repr, sorted(roots)))}, "
                "and no transform between these coordinate systems"
            )
        root = next(iter(roots or [self._lines[start][-1] for start, _ in pairs]), "")
        for name in filter(None, (settings.world_frame, settings.ego_frame)):
            if self._lines[name][-1] != root:
                raise GraeError(f"{place}: no transform leads from its cuboids to {name!r}")
        self.world = settings.world_frame or root
        moving = [
            name
            for name, parent in self._parents.items()
            if {(name, parent), (parent, name)} & pairs.keys()
            and self.world in self._lines[name][1:]
        ]
        types = {name: system.type.lower() for name, system in declared.items()}

        def rank(name: str) -> int:  # a vehicle may hang below odometry, and above its sensors
            return len(self._lines[name]) * (-1 if types.get(name, "").startswith("local") else 1)

        self.ego = settings.ego_frame or min(moving, key=rank, default=None)
        self.is_world_known = bool(settings.world_frame) or types.get(root, "").startswith(
            ("scene", "geo")
        )

    def rides_on_ego(self, name: str) -> bool:
        """Say whether the system is the ego's or one below it."""
        return self.ego in self._lines[name]

    def world_from(self, name: str, transforms: list[Transform], place: str) -> np.ndarray:
        """Return the (4, 4) pose of a system in the frame that has these transforms."""
        if name == self.world:
            return np.eye(4)
        world = self._root_from(self.world, transforms, place)
        return np.linalg.inv(world) @ self._root_from(name, transforms, place)

    def _root_from(self, name: str, transforms: list[Transform], place: str) -> np.ndarray:
        given = {(one.src, one.dst): one.transform_src_to_dst for one in transforms}
        line, pose = self._lines.get(name, []), np.eye(4)
        for child, parent in zip(line, line[1:], strict=False):
            if (child, parent) in given:
                pose = _matrix(given[child, parent], place) @ pose
            elif (parent, child) in given:
                pose = np.linalg.inv(_matrix(given[parent, child], place)) @ pose
            elif child in self._fixed:
                pose = self._fixed[child] @ pose
            else:
                raise MissingTransform(f"{place}: has no transform from {child!r} to {parent!r}")
        return pose

    def _line(self, name: str, place: str) -> list[str]:
        """The system and its ancestors."""
        line = [name]
        while (parent := self._parents.get(line[-1])) is not None:
            if parent in line:
                raise GraeError(f"{place}: the coordinate system {parent!r} is its own ancestor")
            if len(line) == _MAX_DEPTH:
                raise GraeError(f"{place}: its coordinate systems are over {_MAX_DEPTH} deep")
            line.append(parent)
        return line


class MissingTransform(GraeError):
    """A frame lacks a transform that other frames have."""


def _matrix(data: TransformData, place: str) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = data.translation
    try:
        if data.matrix4x4:
            matrix = np.reshape(data.matrix4x4, (4, 4))
        elif data.quaternion:
            matrix[:3, :3] = Rotation.from_quat(data.quaternion).as_matrix()
        elif data.euler_angles:
            matrix[:3, :3] = Rotation.from_euler(
                data.sequence.upper(), data.euler_angles
            ).as_matrix()
    except ValueError as error:
        raise GraeError(f"{place}: a transform has no valid rotation: {error}") from None
    turn = matrix[:3, :3]
    is_rotation = abs(turn @ turn.T - np.eye(3)).max() < _RIGID and np.linalg.det(turn) > 0
    if not is_rotation or abs(matrix[3] - (0, 0, 0, 1)).max() > _RIGID:
        raise GraeError(
            f"{place}: a matrix4x4 is no rotation with a translation; write it row by row"
        )
    return matrix
