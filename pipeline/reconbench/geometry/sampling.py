"""The compiled loop behind `Mesh.sample`."""

import numpy as np

from reconbench.geometry.vectors import compiled, cross, minus, row, unit


@compiled
def points_on_faces(
    vertices: np.ndarray, faces: np.ndarray, areas: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Uniform `draws` [N, 3] → points and normals. The first chooses a face, by area."""
    ends = np.cumsum(areas)
    ends /= ends[-1]
    # Where each of F equal slices of the area begins, so that a search takes a step or two.
    firsts, face = np.empty(len(faces), np.int64), 0
    for part in range(len(faces)):
        while ends[face] <= part / len(faces):
            face += 1
        firsts[part] = face

    points, normals = np.empty((len(draws), 3), np.float32), np.empty((len(draws), 3), np.float32)
    for n in range(len(draws)):
        share, u, v = row(draws, n)
        face = firsts[int(share * len(faces))]
        while ends[face] <= share:
            face += 1
        u, v = (u, v) if u + v <= 1 else (1 - u, 1 - v)
        a = row(vertices, faces[face, 0])
        ab, ac = minus(row(vertices, faces[face, 1]), a), minus(row(vertices, faces[face, 2]), a)
        normal = unit(cross(ab, ac))
        for axis in range(3):
            points[n, axis], normals[n, axis] = a[axis] + u * ab[axis] + v * ac[axis], normal[axis]
    return points, normals
