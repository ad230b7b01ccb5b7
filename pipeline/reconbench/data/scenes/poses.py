"""The conventions in which files store camera poses."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Axes = Literal["OpenCV", "OpenGL", "ROS"]
# Each column is an axis of `geometry.rgbd`'s camera, in the convention's own camera frame.
CAMERA_AXES: dict[Axes, np.ndarray] = {
    "OpenCV": np.eye(4),
    "OpenGL": np.diag([1.0, -1, -1, 1]),
    "ROS": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
}
AXIS_DIRECTIONS: dict[Axes, str] = {
    "OpenCV": "x right, y down, z forward",
    "OpenGL": "x right, y up, z backward",
    "ROS": "x forward, y left, z up",
}


@dataclass(frozen=True)
class PoseConvention:
    """How a stored pose relates to the camera-to-world pose of `geometry.rgbd`."""

    axes: Axes = "OpenCV"
    direction: Literal["camera-to-world", "world-to-camera"] = "camera-to-world"
    quaternion_order: Literal["qx qy qz qw", "qw qx qy qz"] | None = None  # None for matrices

    def decode_poses(self, stored: np.ndarray) -> np.ndarray:
        """Convert stored matrices [..., 4, 4] to poses."""
        return self._orient_matrices(stored) @ CAMERA_AXES[self.axes]

    def reinterpret_poses(self, poses: np.ndarray, other: "PoseConvention") -> np.ndarray:
        """Return what `other` decodes from the values that this convention read as `poses`."""
        stored = self._orient_matrices(poses @ CAMERA_AXES[self.axes].T)
        if other.quaternion_order != self.quaternion_order:
            from scipy.spatial.transform import Rotation  # slow to import

            quaternions = Rotation.from_matrix(stored[:, :3, :3]).as_quat()
            stored[:, :3, :3] = Rotation.from_quat(np.roll(quaternions, -1, axis=1)).as_matrix()
        return other.decode_poses(stored)

    def list_alternatives(self) -> list["PoseConvention"]:
        """Return every convention that a file in this one could be mistaken for, and this one."""
        return [
            PoseConvention(axes, direction, order)
            for order in (("qx qy qz qw", "qw qx qy qz") if self.quaternion_order else (None,))
            for direction in ("camera-to-world", "world-to-camera")
            for axes in CAMERA_AXES
        ]

    def describe_differences(self, expected: "PoseConvention") -> list[str]:
        """Return one clause for each field that differs from `expected`."""
        clauses = []
        if self.direction != expected.direction:
            clauses.append(f"the poses are inverted ({self.direction}, not {expected.direction})")
        if self.axes != expected.axes:
            clauses.append(
                f"the camera axes follow {self.axes}'s convention ({AXIS_DIRECTIONS[self.axes]}), "
                f"not {expected.axes}'s ({AXIS_DIRECTIONS[expected.axes]})"
            )
        if self.quaternion_order != expected.quaternion_order:
            clauses.append(
                f"the quaternions are ordered {self.quaternion_order}, "
                f"not {expected.quaternion_order}"
            )
        return clauses

    def _orient_matrices(self, matrices: np.ndarray) -> np.ndarray:
        return np.linalg.inv(matrices) if self.direction == "world-to-camera" else matrices
