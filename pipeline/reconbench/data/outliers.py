"""Stray points and cells, which would enlarge the bounding box that a shape is scaled by."""

import numpy as np

from reconbench.data.resampling import DensityGrid, estimate_density
from reconbench.geometry.voxel_files import Voxels

MAX_OUTLIER_FRACTION = 0.02  # of all elements, beyond each face of the bounding box
MAX_FAR_OUTLIER_COUNT = 100  # beyond a gap as long as the shape
MAX_NEAR_OUTLIER_COUNT = 8  # beyond a shorter gap; more are a detached part of the shape
MIN_GAP_FRACTION = 0.1  # of the shape's longest side
GAP_SPACING_FACTOR = 7  # N samples of a thin part leave gaps of up to this over √N
MIN_NOISE_SPARSITY = 10  # the area per point of scattered noise, over the median
MIN_NOISE_RADIUS = 0.05
PLANE_POINT_COUNT = 7  # neighbours to which a plane is fitted
MAX_PLANE_THICKNESS = 0.02  # the variance along the normal, over the total variance
MAX_NOISE_PLANAR_FRACTION = 0.13
MIN_CLARK_EVANS_RATIO = 0.9
MAX_PASS_COUNT = 4
MAX_SCATTERED_OUTLIER_COUNT = 30  # single points; more are noise or a sparse surface


def remove_outlier_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `points` [N, 3] without outliers, and the surface area per remaining point.

    Outliers are a few points beyond a gap, or noise that is scattered through the volume.
    """
    for pass_index in range(MAX_PASS_COUNT):
        grid = estimate_density(points)
        effective_count = _estimate_effective_count(grid)
        gap_fraction = max(MIN_GAP_FRACTION, GAP_SPACING_FACTOR / np.sqrt(effective_count))
        is_inlier = _find_inliers(points, gap_fraction) & ~_find_isolated_points(grid, gap_fraction)
        if not is_inlier.all() and np.ptp(points[is_inlier], axis=0).any():
            points = points[is_inlier]
            grid = estimate_density(points)
        is_noise = _find_scattered_cells(grid)[grid.cell_indices]
        if not is_noise.any() or pass_index == MAX_PASS_COUNT - 1:
            break
        if not np.ptp(points[~is_noise], axis=0).any():
            break
        points = points[~is_noise]
    return points, grid.area_weights[grid.cell_indices]


def remove_outlier_cells(voxels: Voxels) -> Voxels:
    """Return `voxels` without a few cells beyond a gap, or the same object if it has none."""
    slice_counts = [voxels.filled.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))]
    cell_count = int(slice_counts[0].sum())
    ranks = np.arange(min(cell_count, MAX_FAR_OUTLIER_COUNT + 1))
    lowest, highest = (
        np.column_stack([np.searchsorted(np.cumsum(counts), r, "right") for counts in slice_counts])
        for r in (ranks, cell_count - 1 - ranks)
    )
    low, high = _find_inlier_bounds(lowest, highest, cell_count, MIN_GAP_FRACTION, min_gap=3)
    if (low == lowest[0]).all() and (high == highest[0]).all():
        return voxels
    box, filled = tuple(map(slice, low, high + 1)), np.zeros_like(voxels.filled)
    filled[box] = voxels.filled[box]
    return voxels._replace(filled=filled) if filled.any() else voxels


def _estimate_effective_count(grid: DensityGrid) -> float:
    """Return the size of an even cloud whose gaps are as wide as those of `grid`'s sparse parts.

    This is Kish's effective sample size. The largest weights, which outliers have, are clipped.
    """
    weights = grid.area_weights[grid.cell_indices]
    rank = min(MAX_SCATTERED_OUTLIER_COUNT, len(weights) // 2)
    weights = np.minimum(weights, np.partition(weights, -rank)[-rank])
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _find_inliers(points: np.ndarray, gap_fraction: float) -> np.ndarray:
    """Return [N] bool: which of `points` [N, 3] do not lie beyond a gap."""
    edge_count = min(len(points), MAX_FAR_OUTLIER_COUNT + 1)
    ordered = np.partition(points.T.copy(), [edge_count - 1, len(points) - edge_count], axis=1)
    low, high = _find_inlier_bounds(
        np.sort(ordered[:, :edge_count]).T,
        np.sort(ordered[:, -edge_count:]).T[::-1],
        len(points),
        gap_fraction,
    )
    return np.all((low <= points) & (points <= high), axis=1)


def _find_isolated_points(grid: DensityGrid, gap_fraction: float) -> np.ndarray:
    """Return [N] bool: the points that have a gap on all sides, if there are only a few."""
    is_isolated = (np.bincount(grid.cell_indices) == 1) & (grid.nearest_distances > gap_fraction)
    max_count = min(MAX_SCATTERED_OUTLIER_COUNT, MAX_OUTLIER_FRACTION * len(grid.cell_indices))
    return is_isolated[grid.cell_indices] & (is_isolated.sum() <= max_count)


def _find_inlier_bounds(
    lowest: np.ndarray, highest: np.ndarray, count: int, gap_fraction: float, min_gap: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounding box of `count` elements without the few that lie beyond a gap.

    `lowest` and `highest` [M, 3] hold each axis's extreme coordinates, outermost first. The box
    starts without them, and grows over each gap below `gap_fraction` of its longest side. A thin
    part has no gap along its length, so it stays.
    """
    gaps = np.abs(np.diff(np.stack([lowest, highest]), axis=1))  # [2, M - 1, 3]
    ranks = np.arange(1, len(lowest))[:, None]  # how many elements lie beyond each gap
    max_count = int(MAX_OUTLIER_FRACTION * count)
    max_far_count = min(max(max_count, 3), (count - 1) // 8)
    is_near_candidate = ranks <= min(max_count, MAX_NEAR_OUTLIER_COUNT)
    gap_limits = np.where(is_near_candidate, min(gap_fraction, 1), 1)
    outlier_counts = np.full((2, 3), min(max_far_count, len(lowest) - 1))
    while True:
        low, high = lowest[outlier_counts[0], range(3)], highest[outlier_counts[1], range(3)]
        is_wide = gaps > np.maximum(gap_limits * (high - low).max(), min_gap)
        is_wide &= ranks <= outlier_counts[:, None]
        new_counts = (ranks * is_wide).max(axis=1, initial=0)
        if (new_counts == outlier_counts).all():
            return low, high
        outlier_counts = new_counts


def _find_scattered_cells(grid: DensityGrid) -> np.ndarray:
    """Return [C] bool: the sparse cells, if together they are noise and not a sparse surface."""
    median_area = np.median(grid.area_weights[grid.cell_indices])
    is_sparse = grid.area_weights > MIN_NOISE_SPARSITY * median_area
    if not is_sparse.any():
        return is_sparse
    # A thin part of the shape can count as sparse too, but its cells are much closer together.
    is_sparse &= grid.radii > np.median(grid.radii[is_sparse]) / 2.5
    if is_sparse.sum() < PLANE_POINT_COUNT:
        return np.zeros_like(is_sparse)
    sparse, dense = grid.centroids[is_sparse], grid.centroids[~is_sparse]
    return is_sparse & (grid.radii > MIN_NOISE_RADIUS) & _is_volume_noise(sparse, dense)


def _is_section(dense_extents: np.ndarray, extents: np.ndarray) -> bool:
    """Tell whether a box of `dense_extents` [3] is a section of a slab or bar of `extents` [3].

    A few points on both faces of a thin shape fill its bounding box as evenly as noise does.
    """
    shortest, longest = extents.argmin(), extents.argmax()
    length_fraction = dense_extents[longest] / extents[longest]
    return bool(
        extents[shortest] < extents[longest] / 2
        and dense_extents[shortest] > max(0.5, 1.5 * length_fraction) * extents[shortest]
    )


def _is_volume_noise(points: np.ndarray, dense: np.ndarray) -> bool:
    """Tell whether `points` [S, 3] fill a volume around `dense` [D, 3], and lie on no surface."""
    from scipy.spatial import KDTree

    low, high = np.quantile(points, [0.1, 0.9], axis=0)
    extents, centre = (high - low) / 0.8, (dense.min(axis=0) + dense.max(axis=0)) / 2
    if not ((low < centre) & (centre < high)).all() or _is_section(np.ptp(dense, axis=0), extents):
        return False
    distances, neighbours = KDTree(points).query(points, PLANE_POINT_COUNT)
    # The Clark-Evans ratio: the mean distance to the nearest point, over that of uniform noise.
    uniform_distance = 0.554 * np.cbrt(np.prod(extents) / len(points))
    patches = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)  # [S, K, 3]
    variances = np.linalg.eigvalsh(patches.swapaxes(1, 2) @ patches)  # [S, 3], ascending
    planar_count = np.sum(variances[:, 0] < MAX_PLANE_THICKNESS * variances.sum(axis=1))
    return bool(
        distances[:, 1].mean() > MIN_CLARK_EVANS_RATIO * uniform_distance
        # Neighbours share a patch, so one patch that is planar by chance counts several times.
        and planar_count < MAX_NOISE_PLANAR_FRACTION * len(points) + PLANE_POINT_COUNT
    )
