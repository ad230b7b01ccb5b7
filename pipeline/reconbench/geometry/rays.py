"""Axis-parallel rays from many points against a triangle mesh."""

from typing import NamedTuple

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.vectors import Vector, compiled, row

AXIS_DIRECTIONS = np.kron(np.eye(3), [[1], [-1]])  # +x, -x, +y, -y, +z, -z
# [6, 3, 3]: each turns one of those directions into +z.
AXIS_ROTATIONS = np.stack(
    [
        np.roll(AXIS_DIRECTIONS, 1, axis=1),
        abs(np.roll(AXIS_DIRECTIONS, 2, axis=1)),
        AXIS_DIRECTIONS,
    ],
    axis=1,
)


class RayHits(NamedTuple):
    """What the ray from each of N points crosses."""

    winding: np.ndarray  # [N]: the sum of the crossings' signs
    distance: np.ndarray  # [N]: to the first crossing, or infinity
    face: np.ndarray  # [N]: the face of the first crossing, or -1


def cast_rays(mesh: Mesh, points: np.ndarray) -> RayHits:
    """Cast a ray along +z from each of `points` [N, 3].

    For a closed mesh that faces outwards, `winding` is 1 inside and 0 outside.
    """
    if len(points) == 0:
        return RayHits(np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.int32))
    points, bins = points.astype(np.float64, copy=False), int(np.sqrt(len(points))) + 1
    x, y = points[:, 0], points[:, 1]
    low, scale = np.array([x.min(), y.min()]), (bins - 0.5) / max(np.ptp(x), np.ptp(y), 1e-9)
    order, starts = _binned(points, low, scale, bins)
    vertices, points = np.ascontiguousarray(mesh.vertices), points.take(order, axis=0)
    return RayHits(*_cross_faces(vertices, mesh.faces, points, order, starts, low, scale, bins))


def cast_axis_rays(mesh: Mesh, points: np.ndarray) -> RayHits:
    """Cast a ray along each of `AXIS_DIRECTIONS` from `points` [N, 3]. Each result is [6, N]."""
    hits = [cast_rays(mesh.rotated(rotation), points @ rotation.T) for rotation in AXIS_ROTATIONS]
    return RayHits(*map(np.stack, zip(*hits, strict=True)))


@compiled
def _binned(
    points: np.ndarray, low: np.ndarray, scale: float, bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts points into columns along z, and where each column starts in it."""
    columns, counts = np.empty(len(points), np.int64), np.zeros(bins**2 + 1, np.int64)
    for n in range(len(points)):
        x, y = int((points[n, 0] - low[0]) * scale), int((points[n, 1] - low[1]) * scale)
        columns[n] = min(max(x * bins + y, 0), bins**2 - 1)
        counts[columns[n]] += 1
    order, starts = np.empty(len(points), np.int64), np.cumsum(counts)
    for n in range(len(points)):
        starts[columns[n]] -= 1
        order[starts[columns[n]]] = n
    return order, starts


@compiled
def _cross_faces(
    vertices: np.ndarray,
    faces: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    scale: float,
    bins: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the fields of `RayHits`, in the order of `points` before `order` sorted them."""
    winding, distance = np.zeros(len(points), np.int32), np.full(len(points), np.inf)
    first_face = np.full(len(points), -1, np.int32)
    for f in range(len(faces)):
        a, b, c = row(vertices, faces[f, 0]), row(vertices, faces[f, 1]), row(vertices, faces[f, 2])
        left, right = min(a[0], b[0], c[0]), max(a[0], b[0], c[0])
        near, far = min(a[1], b[1], c[1]), max(a[1], b[1], c[1])
        first_x, last_x = _get_bin(left, low[0], scale, bins), _get_bin(right, low[0], scale, bins)
        first_y, last_y = _get_bin(near, low[1], scale, bins), _get_bin(far, low[1], scale, bins)
        top = max(a[2], b[2], c[2])
        for x in range(first_x, last_x + 1):
            for n in range(starts[x * bins + first_y], starts[x * bins + last_y + 1]):
                point = row(points, n)
                within = (left <= point[0]) & (point[0] <= right) & (point[2] <= top)
                if not (within & (near <= point[1]) & (point[1] <= far)):
                    continue
                weight_a, side_a = _side(b, c, point)
                weight_b, side_b = _side(c, a, point)
                weight_c, side_c = _side(a, b, point)
                if side_a == side_b == side_c:
                    height = weight_a * a[2] + weight_b * b[2] + weight_c * c[2]
                    height = height / (weight_a + weight_b + weight_c) - point[2]
                    if height > 0:
                        ray = order[n]
                        winding[ray] += side_a
                        if height < distance[ray]:
                            distance[ray], first_face[ray] = height, f
    return winding, distance, first_face


@compiled
def _get_bin(coordinate: float, low: float, scale: float, bins: int) -> int:
    # Clamped as a float, since a far vertex would overflow the conversion to an integer.
    return int(min(max((coordinate - low) * scale, 0.0), bins - 1.0))


@compiled
def _side(start: Vector, end: Vector, point: Vector) -> tuple[float, int]:
    """Twice the signed area of the three in the xy plane, and a sign for it.

    A point on the edge counts as nudged along +x and then +y. The two faces that share the edge
    get exactly opposite answers, so a ray through an edge or a vertex crosses exactly one face.
    """
    area = (start[0] - point[0]) * (end[1] - point[1]) - (start[1] - point[1]) * (end[0] - point[0])
    for value in (area, start[1] - end[1], end[0] - start[0]):
        if value != 0:
            return area, 1 if value > 0 else -1
    return area, 0
