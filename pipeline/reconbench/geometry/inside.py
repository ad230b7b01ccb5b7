"""Which points a mesh encloses, however it is welded, wound, doubled or split.

Closed shells are tested exactly, by their winding number. The remaining faces are made solid on a
grid, which adds a margin around them, and rays then remove that margin again. Only a sheet, which
has empty space on both sides, keeps it.
"""

from collections.abc import Callable

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.rays import AXIS_DIRECTIONS, cast_axis_rays, cast_rays
from reconbench.geometry.shells import split_shells

OPEN_MESH_RESOLUTION = 256
MAX_GRID_COORDINATE = 2.0  # the grid ends here, far beyond any normalised shape
MIN_OPEN_AREA = 1e-5  # a smaller sheet has no measurable volume
MAX_SEPARATE_OPEN_FRACTION = 0.01  # of the shells' area
PROBE_CELLS = (1.5, 3.0)  # how far along a ray empty space is looked for
CROSSING_OFFSET = 1e-5  # how far past a face its other side is probed


def contains(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return whether each of `points` [N, 3] is inside `mesh`. Both are in the normalised frame."""
    shells = split_shells(mesh)
    is_inside = cast_rays(shells.closed, points).winding != 0
    open_mesh = _drop_far_faces(shells.open)
    if open_mesh.area <= (MIN_OPEN_AREA if len(shells.closed.faces) else 0):
        return is_inside
    if open_mesh.area > MAX_SEPARATE_OPEN_FRACTION * shells.closed.area:
        open_mesh = _drop_far_faces(mesh)  # shells and open faces may enclose a space together
    is_inside[~is_inside] = _find_inside_open(open_mesh, shells.closed, points[~is_inside])
    return is_inside


def _drop_far_faces(mesh: Mesh) -> Mesh:
    """Return the faces whose boxes overlap the grid, with only their own vertices."""
    corners = mesh.vertices[mesh.faces]  # [F, 3, 3]
    is_far = (corners > MAX_GRID_COORDINATE).all(1) | (corners < -MAX_GRID_COORDINATE).all(1)
    used, faces = np.unique(mesh.faces[~is_far.any(axis=1)], return_inverse=True)
    return Mesh(mesh.vertices[used], faces.reshape(-1, 3))


def _find_inside_open(mesh: Mesh, shells: Mesh, points: np.ndarray) -> np.ndarray:
    """Return whether each of `points` [N, 3] is enclosed by the open `mesh`, or within a sheet."""
    from reconbench.geometry.solid import MARGIN, solidify  # SciPy is slow to import

    clamped = mesh.vertices.clip(-MAX_GRID_COORDINATE, MAX_GRID_COORDINATE)
    scale = max(np.ptp(clamped, axis=0).max(), 1)
    solid = solidify(mesh.with_vertices(clamped / scale), OPEN_MESH_RESOLUTION)
    cell_size = scale / OPEN_MESH_RESOLUTION

    def is_in_solid(queries: np.ndarray) -> np.ndarray:
        return solid.contains(queries / scale)

    is_inside = is_in_solid(points)
    candidates = points[is_inside]
    hits = cast_axis_rays(mesh, candidates)
    is_kept = ~_find_exposed(candidates, hits.distance, is_in_solid, cell_size)

    # An exposed point is within a sheet if the other side of its nearest face is exposed too.
    near = np.flatnonzero(~is_kept & np.isfinite(hits.distance).any(axis=0))
    ray = hits.distance[:, near].argmin(axis=0)
    directions, distances = AXIS_DIRECTIONS[ray], hits.distance[ray, near]
    a, b, c = mesh.vertices[mesh.faces[hits.face[ray, near]].T]
    normals = np.cross(b - a, c - a)
    heights = distances * abs((normals * directions).sum(axis=1)) / np.linalg.norm(normals, axis=1)
    opposite = candidates[near] + directions * (distances[:, None] + CROSSING_OFFSET)
    is_kept[near] = (
        (heights < MARGIN / OPEN_MESH_RESOLUTION)
        & (distances < PROBE_CELLS[0] * cell_size)
        & _find_exposed(opposite, cast_axis_rays(mesh, opposite).distance, is_in_solid, cell_size)
        & (cast_rays(shells, opposite).winding == 0)
    )
    is_inside[is_inside] = is_kept
    return is_inside


def _find_exposed(
    points: np.ndarray,
    hit_distances: np.ndarray,
    is_in_solid: Callable[[np.ndarray], np.ndarray],
    cell_size: float,
) -> np.ndarray:
    """Return whether an axis ray from each of `points` [N, 3] leaves the solid before its hit."""
    is_exposed = np.zeros(len(points), bool)
    for direction, distances in zip(AXIS_DIRECTIONS, hit_distances, strict=True):
        for step in np.multiply(PROBE_CELLS, cell_size):
            is_exposed |= (distances > step) & ~is_in_solid(points + step * direction)
    return is_exposed
