"""Voxels and points as meshes of little cubes."""

import numpy as np

from reconbench.geometry.mesh import Mesh


def mesh_of_voxels(voxels: np.ndarray) -> Mesh:
    """The outer faces of the filled cells of a grid [S, S, S] over ±0.5."""
    squares = []  # [Q, 4, 3] corners, anticlockwise from outside
    for axis in range(3):
        _, right, up = np.roll(np.eye(3), -axis, axis=0)
        steps = np.diff(voxels.view(np.int8), axis=axis, prepend=np.int8(0), append=np.int8(0))
        corners = np.array([0 * right, right, right + up, up])
        squares.append(np.argwhere(steps < 0)[:, None] + corners)
        squares.append(np.argwhere(steps > 0)[:, None] + corners[::-1])
    vertices = np.concatenate(squares).reshape(-1, 3) / len(voxels) - 0.5
    halves = np.arange(len(vertices)).reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]]
    return Mesh(vertices, halves.reshape(-1, 3))


def in_voxels(voxels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[N, 3] → [N] bool."""
    cells = np.floor((points + 0.5) * len(voxels)).astype(int)
    within = cells.clip(0, len(voxels) - 1)
    return voxels[tuple(within.T)] & (cells == within).all(axis=1)


def mesh_of_points(points: np.ndarray, size: float) -> Mesh:
    """A cube at each point, so that a cloud can be drawn."""
    cube = mesh_of_voxels(np.ones((1, 1, 1), bool))
    vertices = points[:, None] + cube.vertices * size
    faces = np.arange(len(points))[:, None, None] * len(cube.vertices) + cube.faces
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))
