"""The fixed camera, and the poses in which it sees a shape."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

REACH = 0.9
"""No posed unit shape, margin included, leaves the ball of this radius (√3/2 = 0.87)."""

Poses = Literal["2dof", "3dof"]
Up = Literal["x", "y", "z", "-x", "-y", "-z"]
UPRIGHT = {
    "y": np.eye(3),
    "-y": np.diag([1.0, -1, -1]),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "-z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "-x": np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
}
"""The turn that brings each axis to +y."""


@dataclass(frozen=True)
class Camera:
    """A square pinhole on the z axis, facing the origin. Depth is distance along the ray."""

    size: int  # pixels per side
    focal: float = 50 / 32  # in image widths: a 50 mm lens on a 32 mm sensor
    distance: float = 2.75  # the protocol shows shapes of side 0.8 from 2.2; ours have side 1

    def rays(self) -> np.ndarray:
        """[H, W, 3] unit directions through the pixel centres."""
        offsets = (np.arange(self.size) + 0.5) / self.size - 0.5
        x, y = np.meshgrid(offsets, -offsets)
        rays = np.stack([x, y, np.full_like(x, -self.focal)], axis=-1)
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def random_poses(count: int, poses: Poses, random: np.random.Generator) -> np.ndarray:
    """[count, 3, 3] rotations from one shape's own frame into the viewer's."""
    tilt = turn(random.uniform(0, 360), random.uniform(-90, 90))
    views = [turn(random.uniform(0, 360), random.uniform(-50, 50)) for _ in range(count)]
    return np.stack(views) @ (tilt if poses == "3dof" else np.eye(3))


def turn(azimuth: float, elevation: float) -> np.ndarray:
    """Rx(elevation) · Ry(azimuth), in degrees."""
    (cos_a, cos_e), (sin_a, sin_e) = (f(np.radians([azimuth, elevation])) for f in (np.cos, np.sin))
    about_y = np.array([[cos_a, 0, sin_a], [0, 1, 0], [-sin_a, 0, cos_a]])
    about_x = np.array([[1, 0, 0], [0, cos_e, -sin_e], [0, sin_e, cos_e]])
    return about_x @ about_y
