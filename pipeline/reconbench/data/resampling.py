"""The local density of a point cloud, and a selection of points that is even across its surface."""

from typing import NamedTuple

import numpy as np

from reconbench.digests import random_stream

GRID_RESOLUTION = 64  # cells along the cloud's longest side; coarse enough to average out noise
NEIGHBOUR_COUNT = 12
MAX_EVEN_SPACING_RATIO = 1.2


class DensityGrid(NamedTuple):
    """The occupied cells of a grid over a cloud. Lengths are fractions of its longest side."""

    cell_indices: np.ndarray  # [N]: the cell of each point
    centroids: np.ndarray  # [C, 3]
    nearest_distances: np.ndarray  # [C]: to the nearest other cell
    radii: np.ndarray  # [C]: the radius that holds NEIGHBOUR_COUNT cells
    area_weights: np.ndarray  # [C]: the surface area per point, up to a common factor


def estimate_density(points: np.ndarray) -> DensityGrid:
    """Estimate the density around each of `points` [N, 3], whose extent must not be zero."""
    from scipy.spatial import KDTree

    positions = points - points.min(axis=0)
    positions /= positions.max()
    # Rounding puts the bounding box's faces, where planes often lie, in the middle of cells.
    keys = np.rint(positions * GRID_RESOLUTION).astype(np.intp) @ (GRID_RESOLUTION + 1) ** np.r_[:3]
    point_counts = np.bincount(keys)
    cell_indices = (np.cumsum(point_counts > 0) - 1)[keys]
    point_counts = point_counts[point_counts > 0]
    sums = [np.bincount(cell_indices, coordinates) for coordinates in positions.T]
    centroids = np.column_stack(sums) / point_counts[:, None]
    distances, neighbours = KDTree(centroids).query(centroids, min(NEIGHBOUR_COUNT, len(centroids)))
    radii = distances[:, -1]
    # A cell that the surface only grazes has few points, so adjacent cells are averaged.
    mean_counts = point_counts[neighbours].mean(axis=1, where=distances < 1.6 / GRID_RESOLUTION)
    return DensityGrid(cell_indices, centroids, distances[:, 1], radii, radii**2 / mean_counts)


def select_points(points: np.ndarray, area_weights: np.ndarray | None, count: int) -> np.ndarray:
    """Return `count` indices into `points` [N, 3], in any order. They repeat if N < `count`.

    `area_weights` [N] is the surface area per point. An even cloud is sampled uniformly, as in
    training. An uneven one is sampled by area, so that its dense parts do not displace the rest.
    """
    rng = random_stream("fitting")
    order = np.argsort((points - points.min(axis=0)) @ rng.random(3))
    if area_weights is None or len(points) <= count or _is_even(area_weights):
        drawn = rng.choice(len(points), min(count, len(points)), replace=False)
        return np.resize(order[drawn], count)
    # Priority sampling includes each point with a probability of min(1, constant × weight).
    priorities = rng.random(len(points)) / area_weights[order]
    return order[rng.permutation(np.sort(np.argpartition(priorities, count)[:count]))]


def _is_even(area_weights: np.ndarray) -> bool:
    """Tell whether uniform sampling leaves about the same mean spacing as sampling by area."""
    relative_areas = area_weights / area_weights.mean()
    # The spacing is the square root of the area per point, and its mean is weighted by area.
    return np.mean(relative_areas**1.5) <= MAX_EVEN_SPACING_RATIO
