"""The point cloud that every reader of points returns."""

from typing import NamedTuple

import numpy as np

TABLE_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt", ".pts", ".asc")
POINT_SUFFIXES = (*TABLE_SUFFIXES, ".pcd", ".las", ".laz", ".e57")


class NoPointsError(ValueError):
    """The file is sound, but empty."""


class Cloud(NamedTuple):
    points: np.ndarray  # [N, 3] float64
    warnings: tuple[str, ...] = ()


def make_cloud(points: np.ndarray, warnings: tuple[str, ...] = ()) -> Cloud:
    """Return `points` [N, 3] without those that a scanner marks as missing, by NaN or by zeros.

    Raise NoPointsError if none is left.
    """
    with np.errstate(invalid="ignore"):  # a signalling NaN
        points = np.asarray(points, float)
    is_finite = (np.abs(points) < 1e30).all(axis=1)
    if not is_finite.all():
        warnings += (f"dropped {np.sum(~is_finite)} points with a NaN or non-finite coordinate",)
        points = points[is_finite]
    is_zero = ~points.any(axis=1)
    if (zero_count := int(is_zero.sum())) > 1 and _is_origin_marker(points[~is_zero], zero_count):
        warnings += (f"dropped {zero_count} points at (0, 0, 0), which marks a missing return",)
        points = points[~is_zero]
    if not len(points):
        raise NoPointsError("it holds no points")
    return Cloud(points, warnings)


def _is_origin_marker(other_points: np.ndarray, zero_count: int) -> bool:
    """Tell whether `zero_count` points at the origin are missing returns, not a repeated vertex.

    They are if they are a large fraction of the cloud, or lie off the surface of `other_points`.
    """
    if not len(other_points) or zero_count > max(10, len(other_points) / 5):
        return True
    nearest_point = other_points[np.linalg.norm(other_points, axis=1).argmin()]
    distances = np.linalg.norm(other_points - nearest_point, axis=1)
    distances = distances[distances > 0]
    return len(distances) > 3 and np.linalg.norm(nearest_point) > 3 * np.partition(distances, 3)[3]
