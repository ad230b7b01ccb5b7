"""Meshing a field from coarse to fine, which spares it most of the grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reconbench.geometry.marching import FAR_OUTSIDE, mesh_of_grid
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.vectors import compiled

Field = Callable[[np.ndarray], np.ndarray]
"""Points [N, 3] → values [N] that are positive inside."""


@dataclass(frozen=True)
class Region:
    """A cube, or the ball that fits in it. Beyond it all is outside."""

    reach: float  # half the side
    centre: float = 0  # on every axis
    is_ball: bool = True


def extract_surface(field: Field, region: Region, resolution: int, coarse: int) -> Mesh:
    """Mesh `field` on `resolution` cells across, which must be `coarse` times a power of two."""
    values = sample_near_surface(field, region, resolution, coarse)
    corner = np.full(3, region.centre - region.reach)
    return mesh_of_grid(values, corner, 2 * region.reach / resolution)


def sample_near_surface(field: Field, region: Region, resolution: int, coarse: int) -> np.ndarray:
    """[R + 1]³ node values: exact beside the surface, and interpolated elsewhere."""
    axis = np.linspace(-1, 1, coarse + 1) ** 2 * region.is_ball
    within = axis[:, None, None] + axis[:, None] + axis <= 1
    values = np.full(within.shape, FAR_OUTSIDE, np.float32)
    _query(field, region, values, np.flatnonzero(within))
    known = np.ones(values.shape, bool)

    while len(values) <= resolution:
        cells = _cells_near_surface(values)
        values, was_known = _upsampled(values), known
        known = np.zeros(values.shape, bool)
        known[::2, ::2, ::2] = was_known
        centres = (2 * np.stack(np.unravel_index(cells, was_known.shape), 1) + 1) @ known.strides
        while len(nodes := _claim_around(known, centres)):
            guessed_inside = values.ravel()[nodes] > 0
            _query(field, region, values, nodes)
            # Where the guess was wrong the surface goes on, as down the thin leg of a chair.
            centres = nodes[(values.ravel()[nodes] > 0) != guessed_inside]
    return values


def remembering(field: Field, region: Region, resolution: int) -> Field:
    """Asks `field` about each node once, however many surfaces are extracted from it."""
    values = np.full((resolution + 1) ** 3, np.nan, np.float32)
    strides = (resolution + 1) ** np.arange(3)

    def remembered(points: np.ndarray) -> np.ndarray:
        steps = (points - (region.centre - region.reach)) * (resolution / (2 * region.reach))
        nodes = steps.round().astype(int) @ strides
        if (new := np.isnan(values[nodes])).any():
            values[nodes[new]] = field(points[new])
        return values[nodes]

    return remembered


@compiled
def _claim_around(known: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The flat indices of the nodes at and beside `centres` that were not known, and now are."""
    side, is_known = len(known), known.ravel()
    nodes, count = np.empty(27 * len(centres), np.int64), 0
    for centre in centres:
        x, y, z = centre // side**2, centre // side % side, centre % side
        for i in range(max(x - 1, 0), min(x + 2, side)):
            for j in range(max(y - 1, 0), min(y + 2, side)):
                for k in range(max(z - 1, 0), min(z + 2, side)):
                    node = nodes[count] = (i * side + j) * side + k
                    count += not is_known[node]
                    is_known[node] = True
    return nodes[:count]


def _query(field: Field, region: Region, values: np.ndarray, nodes: np.ndarray) -> None:
    steps = np.stack(np.unravel_index(nodes, values.shape), axis=1).astype(np.float32)
    points = steps * np.float32(2 * region.reach / (len(values) - 1)) - np.float32(region.reach)
    if region.is_ball:
        values.ravel()[nodes] = FAR_OUTSIDE
        within = np.einsum("nd,nd->n", points, points) <= region.reach**2
        nodes, points = nodes[within], points[within]
    if len(nodes):
        values.ravel()[nodes] = field(points + np.float32(region.centre))


@compiled
def _cells_near_surface(values: np.ndarray) -> np.ndarray:
    """Those whose corners differ in sign, or come close to it for how fast they change. Each is
    named by the flat index of its first corner."""
    side, nodes = len(values), values.ravel()
    is_near = np.zeros(values.shape, np.bool_)
    for x in range(side - 1):
        for y in range(side - 1):
            line = nodes[(x * side + y) * side :]
            for z in range(side - 1):
                high, low, lowest = np.float32(-np.inf), np.float32(np.inf), np.float32(np.inf)
                for corner in range(8):
                    at = z + (corner & 1) + side * (corner >> 1 & 1) + side**2 * (corner >> 2)
                    value = line[np.uint64(at)]
                    high = value if value > high else high
                    lowest = value if value < lowest else lowest
                    # The change across the edge of the ball says nothing.
                    low = value if (value < low) & (value > FAR_OUTSIDE / 1e3) else low
                is_near[x, y, z] = ((high > 0) | (3 * high > low)) & (lowest <= 0)
    return np.flatnonzero(is_near)


@compiled
def _upsampled(values: np.ndarray) -> np.ndarray:
    side = 2 * len(values) - 1
    fine, line = np.empty((side, side, side), np.float32), np.empty(len(values), np.float32)
    for x in range(side):
        for y in range(side):
            i, i1, j, j1 = x // 2, (x + 1) // 2, y // 2, (y + 1) // 2
            for z in range(len(line)):
                near, far = values[i, j, z] + values[i, j1, z], values[i1, j, z] + values[i1, j1, z]
                line[z] = (near + far) * np.float32(0.25)
            for z in range(len(line) - 1):
                fine[x, y, 2 * z] = line[z]
                fine[x, y, 2 * z + 1] = (line[z] + line[z + 1]) * np.float32(0.5)
            fine[x, y, -1] = line[-1]
    return fine
