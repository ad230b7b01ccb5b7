"""The solid of a shape that is known only by samples."""

import numpy as np
from scipy import ndimage

from reconbench.geometry.nearest import nearest
from reconbench.geometry.samples import Samples
from reconbench.geometry.solid import STEPS_PER_CELL, Solid

PROBES = 2000


def solid_of(samples: Samples, resolution: int) -> Solid:
    """Near the surface, the nearest point's normal says which side a node is on. Each region
    beyond takes the side of most of the labelled points in it. Raises ValueError with the cause.
    """
    points, normals = samples.surface
    is_below = _above(samples.points[:PROBES], points, normals)[1] < 0
    if np.mean(is_below == samples.inside[:PROBES]) < 0.5:
        normals = -normals  # they pointed inwards
    half = len(points) // 2
    gap = np.quantile(nearest(points[:half][:PROBES], points[half:])[0], 0.99)
    band = max(int(np.ceil(gap * resolution)), 2)  # in cells: wide enough to close every gap
    first = np.floor(points.min(axis=0) * resolution) - band - 2
    shape = (np.ceil(points.max(axis=0) * resolution) + band + 3 - first).astype(int)

    def nodes_of(positions: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple((positions * resolution - first).round().clip(0, shape - 1).astype(int).T)

    near = np.zeros(shape, bool)
    near[nodes_of(points)] = True
    near = ndimage.maximum_filter(near, 2 * band + 1)
    positions = ((np.argwhere(near) + first) / resolution).astype(np.float32)
    gaps, heights = _above(positions, points, normals)
    # Beside an edge the tangent plane goes on, though the surface does not.
    heights = np.copysign(np.maximum(np.abs(heights), gaps - gap), heights)
    distance = np.zeros(shape, np.float32)
    distance[near] = heights * resolution * STEPS_PER_CELL

    labelled, votes = nodes_of(samples.points), np.where(samples.inside, -1, 1)
    regions, count = ndimage.label(~near)
    # A region too small to hold a labelled point takes the side of the nodes around it.
    around = np.bincount(
        ndimage.maximum_filter(regions, 3)[near], np.sign(distance[near]), count + 1
    )
    sides = np.bincount(regions[labelled], votes, count + 1) + np.sign(around) / 2
    distance[~near] = np.where(sides < 0, -127, 127)[regions[~near]]
    steps = np.copysign(np.abs(distance).round().clip(1, 127), distance).astype(np.int8)

    solid = Solid(steps, first / resolution, 1 / resolution)
    wrong = solid.contains(samples.points) != samples.inside
    if (steps > 0).all() or np.mean(wrong[~near[labelled]]) > 0.01 or np.mean(wrong) > 0.1:
        raise ValueError("its labels do not agree with its surface points and normals")
    return solid


def _above(
    positions: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the nearest point, and the height above its tangent plane."""
    gaps, closest = nearest(positions, points)
    return gaps, np.einsum("nd,nd->n", positions - points[closest], normals[closest])
