"""Marching cubes, with its table of cases derived from one rule for a cube's faces.

Corner c of a cube lies at (c & 1, c >> 1 & 1, c >> 2). Edge 3·c + a leaves corner c along axis a.
"""

from functools import cache

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.vectors import compiled

FAR_OUTSIDE = -1e6
# The corners of each face, anticlockwise from outside.
FACES = ((0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6))


def mesh_of_grid(values: np.ndarray, origin: np.ndarray, cell: float) -> Mesh:
    """The closed, outward-facing surface around the positive nodes of `values` [X, Y, Z]."""
    # The padding closes a surface that runs into the edge of the grid.
    inside = np.pad(values > 0, 1).view(np.uint8)
    cases = inside[:-1] + inside[1:] * 2
    cases = cases[:, :-1] + cases[:, 1:] * 4
    cases = cases[:, :, :-1] + cases[:, :, 1:] * 16
    crossed = np.flatnonzero(cases + 1 > 1)  # neither 0 nor 255
    vertices, faces = _march(np.ascontiguousarray(values), cases, crossed, *_table())
    return Mesh(origin + vertices * cell, faces)


@compiled
def _march(
    values: np.ndarray, cases: np.ndarray, crossed: np.ndarray, table: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A cube makes the vertices on the three edges of its first corner. Going from last to first,
    it finds its other ones already made, in this layer or the one before."""
    _, size_y, size_z = cases.shape
    vertices = np.empty((3 * len(crossed), 3))
    faces = np.empty(sizes[cases.ravel()[crossed]].sum(), np.int64)
    numbers = np.empty((2, size_y, size_z, 3), np.int32)
    made = written = 0
    for cube in crossed[::-1]:
        x, within = divmod(cube, size_y * size_z)
        y, z = divmod(within, size_z)
        case = cases[x, y, z]
        for axis in range(3):
            if case & 1 != case >> (1 << axis) & 1:
                here = _value(values, x - 1, y - 1, z - 1)
                there = _value(values, x - (axis != 0), y - (axis != 1), z - (axis != 2))
                share = here / (here - there)
                vertices[made, 0], vertices[made, 1], vertices[made, 2] = x - 1, y - 1, z - 1
                vertices[made, axis] += share if 0 <= share <= 1 else 0.5  # if it is not a number
                numbers[x & 1, y, z, axis] = made
                made += 1
        for place in range(sizes[case]):
            corner, axis = divmod(table[case, place], 3)
            faces[written] = numbers[(x + corner) & 1, y + (corner >> 1 & 1), z + corner // 4, axis]
            written += 1
    return vertices[:made], faces.reshape(-1, 3)


@compiled
def _value(values: np.ndarray, x: int, y: int, z: int) -> float:
    size_x, size_y, size_z = values.shape
    is_within = 0 <= x < size_x and 0 <= y < size_y and 0 <= z < size_z
    return values[x, y, z] if is_within else FAR_OUTSIDE


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    """For each set of inside corners, the edges of its triangles, and how many those are."""
    cases = [
        [edge for loop in _loops(case) for edge in _triangles(loop) or ()] for case in range(256)
    ]
    sizes = np.array([len(edges) for edges in cases])
    return np.array([edges + [0] * (max(sizes) - len(edges)) for edges in cases]), sizes


def _loops(case: int) -> list[tuple[int, ...]]:
    """On each face a line cuts off each run of outside corners, so that inside ones stay joined."""
    following = {}
    for corners in FACES:
        inside = [case >> corner & 1 for corner in corners]
        crossings = [n for n in range(4) if inside[n - 1] != inside[n]]
        for before, n in zip(crossings[-1:] + crossings[:-1], crossings, strict=True):
            if inside[n]:
                following[_edges(corners)[n]] = _edges(corners)[before]
    loops = []
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(tuple(loop))
    return loops


def _triangles(loop: tuple[int, ...]) -> tuple[int, ...] | None:
    """With no new side that lies in a face, where the next cube might draw the same one."""
    if len(loop) < 3:
        return ()
    for apex in range(1, len(loop) - 1):
        parts = loop[: apex + 1], loop[apex:]
        if not any(len(part) > 2 and _share_a_face(part[0], part[-1]) for part in parts):
            first, second = map(_triangles, parts)
            if first is not None and second is not None:
                return (loop[0], loop[apex], loop[-1], *first, *second)
    return None


def _share_a_face(a: int, b: int) -> bool:
    return any(a in edges and b in edges for edges in map(_edges, FACES))


@cache
def _edges(corners: tuple[int, ...]) -> list[int]:
    """Of a face: the nth ends at its nth corner."""
    pairs = ((corners[n - 1], corners[n]) for n in range(4))
    return [3 * min(a, b) + (a ^ b).bit_length() - 1 for a, b in pairs]
