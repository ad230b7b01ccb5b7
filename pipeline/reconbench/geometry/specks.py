"""Stray specks: faces of negligible area that lie far from the rest of a mesh."""

from typing import NamedTuple

import numpy as np

from reconbench.geometry.mesh import Mesh

# A part is stray if it has at most this fraction of the area, and lies beyond a gap of this many
# times the longest side of the rest.
AREA_FRACTIONS_AND_GAPS = ((0.025, 3.0), (0.0005, 0.1))
DEGENERATE_AREA_FRACTION = 1e-14  # such a face bridges no gap
HISTOGRAM_BINS = 64  # along the longest side
MIN_COVERED_FRACTION = 0.15  # of the longest side, along the axis that the faces cover most


class _Segments(NamedTuple):
    """The disjoint intervals that a mesh covers along one axis, in order. Each array is [S]."""

    starts: np.ndarray
    stops: np.ndarray
    cumulative_area_fractions: np.ndarray


def remove_specks(mesh: Mesh) -> Mesh:
    """Return `mesh` without the specks that would set its scale, with a warning if it had any.

    Gaps are found along each axis, so connectivity is not needed, and a thin antenna stays.
    """
    if not _has_gaps(mesh):
        return mesh
    lows, highs, segments = _project_faces(mesh)
    is_kept = np.ones(len(mesh.faces), bool)
    for area_fraction, relative_gap in AREA_FRACTIONS_AND_GAPS:
        starts, stops = _find_main_bounds(segments, area_fraction, relative_gap)
        is_kept &= ((lows >= starts[:, None]) & (highs <= stops[:, None])).all(axis=0)
    if is_kept.all():
        return mesh
    used_vertices, faces = np.unique(mesh.faces[is_kept], return_inverse=True)
    warning = f"dropped {np.sum(~is_kept)} stray faces far from the rest of the mesh"
    return Mesh(
        mesh.vertices[used_vertices],
        faces.reshape(-1, 3),
        mesh.paint and mesh.paint.of_faces(is_kept),
        (*mesh.warnings, warning),
    )


def check_coverage(mesh: Mesh) -> None:
    """Raise ValueError if the parts of `mesh` are so far apart that each would be a speck."""
    if not _has_gaps(mesh):
        return
    covered_length = max((axis.stops - axis.starts).sum() for axis in _project_faces(mesh)[2])
    if (fraction := covered_length / np.ptp(mesh.bounds, axis=0).max()) < MIN_COVERED_FRACTION:
        raise ValueError(
            f"its parts lie so far apart that they cover {fraction:.1%} of its longest side; "
            "remove the stray ones"
        )


def _has_gaps(mesh: Mesh) -> bool:
    """Whether a histogram of the vertices has an empty bin on some axis. This needs no sorting."""
    if not len(mesh.faces) or not mesh.area:
        return False
    low, high = mesh.bounds
    bins = ((mesh.vertices - low) * (HISTOGRAM_BINS / (high - low).max())).astype(np.uint8)
    return not all(np.bincount(axis_bins).all() for axis_bins in bins.T)


def _project_faces(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, list[_Segments]]:
    """Return each face's lowest and highest coordinates [3, F], and each axis's segments."""
    corners = np.ascontiguousarray(mesh.vertices.T).take(mesh.faces.T, axis=1)  # [axis, corner, F]
    lows, highs, areas = corners.min(axis=1), corners.max(axis=1), mesh.face_areas
    has_area = areas > DEGENERATE_AREA_FRACTION * areas.sum()
    segments = [
        _find_segments(low[has_area], high[has_area], areas[has_area])
        for low, high in zip(lows, highs, strict=True)
    ]
    return lows, highs, segments


def _find_segments(lows: np.ndarray, highs: np.ndarray, areas: np.ndarray) -> _Segments:
    order = np.argsort(lows)
    starts, stops = lows[order], np.maximum.accumulate(highs[order])
    is_last = np.append(starts[1:] > stops[:-1], True)
    fractions = np.cumsum(areas[order]) / areas.sum()
    return _Segments(starts[np.roll(is_last, 1)], stops[is_last], fractions[is_last])


def _find_main_bounds(
    segments: list[_Segments], area_fraction: float, relative_gap: float
) -> np.ndarray:
    """Return the box [2, 3] around all but `area_fraction` at each end, and what lies near that."""
    cores = [
        np.searchsorted(axis.cumulative_area_fractions, (area_fraction, 1 - area_fraction))
        for axis in segments
    ]
    axes = list(zip(segments, cores, strict=True))
    max_gap = relative_gap * max(
        axis.stops[last] - axis.starts[first] for axis, (first, last) in axes
    )
    bounds = []
    for axis, (first, last) in axes:
        cluster = np.cumsum(np.append(False, axis.starts[1:] - axis.stops[:-1] > max_gap))
        is_main = (cluster >= cluster[first]) & (cluster <= cluster[last])
        bounds.append((axis.starts[is_main][0] - max_gap, axis.stops[is_main][-1] + max_gap))
    return np.transpose(bounds)
