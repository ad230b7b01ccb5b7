"""A user's voxels or points, brought into the frame in which models learn."""

from typing import NamedTuple

import numpy as np

from reconbench.data.outliers import remove_outlier_cells, remove_outlier_points
from reconbench.data.resampling import select_points
from reconbench.geometry.voxel_files import Voxels

MIN_POINT_COUNT = 10


class Fitted(NamedTuple):
    """A point p of the model's frame is at `centre + size * p` in the user's."""

    array: np.ndarray
    centre: np.ndarray
    size: float
    warnings: tuple[str, ...] = ()


def fitted_points(points: np.ndarray, count: int, as_is: bool) -> Fitted:
    """Select `count` points that cover the surface evenly, whatever the order of `points` [N, 3].

    Outliers are dropped first, unless `as_is` and no point has to be left out. Raise ValueError
    if the points span no shape.
    """
    points = np.asfortranarray(points)  # reductions over axis 0 are several times faster
    point_count, extent = len(points), np.ptp(points, axis=0).max()
    if point_count < MIN_POINT_COUNT or extent == 0:
        raise ValueError(
            f"expected at least {MIN_POINT_COUNT} points and a non-zero bounding box, "
            f"got {point_count} points with extent {extent:g}"
        )
    area_weights = None
    if point_count > count or not as_is:
        points, area_weights = remove_outlier_points(points)
    low, high = points.min(axis=0), points.max(axis=0)
    centre, size = (np.zeros(3), 1.0) if as_is else ((low + high) / 2, (high - low).max())
    warnings = _describe_outliers(point_count - len(points), "points", extent, (high - low).max())
    if len(points) != count:
        points = points[select_points(points, area_weights, count)]
    return Fitted(((points - centre) / size).astype(np.float32), centre, size, warnings)


def fitted_voxels(voxels: Voxels, side: int, as_is: bool) -> Fitted:
    """The filled cells, centred in a grid [side]³ that their longest extent spans."""
    warnings: tuple[str, ...] = ()
    if not as_is:
        original, voxels = voxels, remove_outlier_cells(voxels)
        if voxels is not original:
            outlier_count = int(original.filled.sum() - voxels.filled.sum())
            extents = (np.ptp(grid.bounds, axis=0).max() for grid in (original, voxels))
            warnings = _describe_outliers(outlier_count, "cells", *extents)
    low, high = (np.zeros(3, int), np.array(voxels.filled.shape)) if as_is else voxels.span
    longest = (high - low).max()
    # In the user's cells, and whole ones, so that a grid of the right size is only moved.
    first = low - (longest - (high - low)) // 2
    if voxels.filled.shape == (side,) * 3 and longest == side and np.abs(first).max() <= 1:
        first = np.zeros(3, int)
    share = voxels.filled[tuple(map(slice, low, high))]
    for axis in range(3):
        edges = first[axis] + np.arange(side + 1) * longest / side
        overlaps = np.diff(np.clip(edges[:, None] - np.arange(low[axis], high[axis]), 0, 1), axis=0)
        share = np.tensordot(
            share.astype(np.float32), (overlaps * side / longest).astype(np.float32), (0, 1)
        )
    # As in training: at 32³ a cell is filled if any part of it is, and at 128³ if its centre is.
    filled = share > (1e-4 if side == 32 and longest > side else 0.499)
    centre = voxels.corner + voxels.cell * (first + longest / 2)
    return Fitted(filled if filled.any() else share > 1e-4, centre, voxels.cell * longest, warnings)


def _describe_outliers(
    outlier_count: int, noun: str, old_extent: float, new_extent: float
) -> tuple[str, ...]:
    """Return the warning about dropped outliers, if there are any."""
    warning = (
        f"dropped {outlier_count} stray {noun}, far from the rest; the longest side of the "
        f"bounding box is {new_extent:.4g} without them and {old_extent:.4g} with them"
    )
    return (warning,) if outlier_count else ()
