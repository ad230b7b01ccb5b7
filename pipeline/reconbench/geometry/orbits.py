"""Cameras on a circle around an RGB-D scene."""

import numpy as np
from scipy.spatial.transform import Rotation

from reconbench.geometry.rgbd import Pinhole, View

SWAY = 15  # degrees to either side
WIDEST_FAN = 0.9  # the length of the mean of unit vectors, if they point much the same way


def orbit(views: list[View], start: Pinhole, count: int) -> list[Pinhole]:
    """`start`, turned about the upright through what the views look at.

    If they all look from one side, it sways instead, since nothing is known of the other.
    """
    poses = np.array([view.camera.pose for view in views])
    depths = np.array([np.median(view.depth[view.depth > 0]) for view in views])
    centre = np.mean(poses[:, :3, 3] + depths[:, None] * poses[:, :3, 2], axis=0)
    up = _unit(-poses[:, :3, 1].mean(axis=0) - 1e-3 * poses[:, :3, 2].mean(axis=0))
    level = [_unit(forward - up * (forward @ up)) for forward in poses[:, :3, 2]]
    angles = np.arange(count) * 2 * np.pi / count
    if np.linalg.norm(np.mean(level, axis=0)) > WIDEST_FAN:
        angles = np.radians(SWAY) * np.sin(angles)
    motions = np.tile(np.eye(4), (count, 1, 1))
    motions[:, :3, :3] = Rotation.from_rotvec(angles[:, None] * up).as_matrix()
    motions[:, :3, 3] = centre - motions[:, :3, :3] @ centre
    return [start.moved(motion) for motion in motions]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), 1e-12)
