"""A watertight solid from any mesh, however open, doubled or inside out.

Nothing here trusts winding or connectivity. On a lattice:

1. Nodes within a margin of a face are solid, so that sheets and wires survive.
2. Other nodes are empty if they can be seen from at least two of 26 directions.
3. Each connected pocket of the rest is empty if its mouth is wide for its size, like the bottom
   of a mug, and solid otherwise, like the inside of a scan with a hole in it.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from reconbench.geometry.marching import mesh_of_grid
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.vectors import Vector, compiled, cross, dot, minus, row, times, unit

# In cells. Half a cell would keep sheets, but the kink of the distance at a face would then fall
# on the edges that marching cubes interpolates, and the surface would ripple.
MARGIN = 0.75
BAND = 2.0  # in cells: how far from the faces distances are exact
STEPS_PER_CELL = 100  # of the stored int8 distances
ALWAYS_LIT = 255  # in place of the clearance of the outermost nodes
OPEN_MOUTH = 0.1  # the share of a pocket's boundary that must face open space for it to be empty


@dataclass(frozen=True)
class Solid:
    """A signed distance on a lattice, clamped about one cell from the surface."""

    distance: np.ndarray  # [X, Y, Z] int8, in 1/STEPS_PER_CELL of a cell; never 0
    origin: np.ndarray  # [3]: the position of node (0, 0, 0)
    cell: float

    def signed_distance(self, points: np.ndarray) -> np.ndarray:
        """[N, 3] → [N], in the shape's units."""
        nodes = (np.asarray(points, np.float64) - self.origin) / self.cell
        return _interpolate(self.distance, nodes) * (self.cell / STEPS_PER_CELL)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.signed_distance(points) < 0

    def mesh(self) -> Mesh:
        return mesh_of_grid(-self.distance, self.origin, self.cell)

    def voxels(self, resolution: int) -> np.ndarray:
        """[R, R, R] bool over ±0.5: the cells whose centres are inside."""
        return _voxels(self.distance, self.origin, self.cell, resolution)


def solidify(mesh: Mesh, resolution: int) -> Solid:
    """The solid of a normalised mesh, on a lattice with `resolution` cells per unit."""
    low, high = mesh.bounds * resolution
    first = np.floor(low - BAND) - 1
    x, y, z = (np.ceil(high + BAND) + 2 - first).astype(int)
    distance = compute_face_distances(mesh.vertices * resolution - first, mesh.faces, (x, y, z))

    clearance = (distance * 50).astype(np.uint8) * (distance > MARGIN)
    clearance[[0, -1]] = clearance[:, [0, -1]] = clearance[:, :, [0, -1]] = ALWAYS_LIT
    sightings = np.zeros(distance.shape, np.uint8)
    for direction in product((-1, 0, 1), (-1, 0, 1), (-1, 0, 1)):
        if any(direction):
            stride, step = np.dot(direction, clearance.strides), 50 * np.linalg.norm(direction)
            _count_sightings(clearance.ravel(), sightings.ravel(), stride, np.uint8(step))
    empty = sightings >= 2
    pockets, count = ndimage.label((clearance > 0) & ~empty)
    is_open = _mouth_shares(pockets, count, empty) > OPEN_MOUTH
    return Solid(_signed(distance, empty, pockets, is_open), first / resolution, 1 / resolution)


def compute_face_distances(
    vertices: np.ndarray, faces: np.ndarray, grid_shape: tuple[int, int, int]
) -> np.ndarray:
    """Return each lattice node's distance to the nearest face, clamped at BAND: float32 [X, Y, Z].

    `vertices` [V, 3] are in cells, and must lie at least BAND inside the outermost nodes.
    """
    distance = np.full(grid_shape, BAND**2, np.float32)
    _lower_to_squared_distance(distance, vertices, faces)
    return np.sqrt(distance, out=distance)


@compiled
def _lower_to_squared_distance(grid: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> None:
    for f in range(len(faces)):
        a, b, c = row(vertices, faces[f, 0]), row(vertices, faces[f, 1]), row(vertices, faces[f, 2])
        ab, bc, ca = minus(b, a), minus(c, b), minus(a, c)
        normal = unit(cross(ab, bc))
        in_ab, in_bc, in_ca = cross(normal, ab), cross(normal, bc), cross(normal, ca)
        low = (min(a[0], b[0], c[0]), min(a[1], b[1], c[1]), min(a[2], b[2], c[2]))
        high = (max(a[0], b[0], c[0]), max(a[1], b[1], c[1]), max(a[2], b[2], c[2]))
        for x in range(int(low[0] - BAND) + 1, int(high[0] + BAND) + 1):
            off_x = max(low[0] - x, x - high[0], 0.0) ** 2
            for y in range(int(low[1] - BAND) + 1, int(high[1] + BAND) + 1):
                off_xy = off_x + max(low[1] - y, y - high[1], 0.0) ** 2
                # Only the part of the column that is near the face's plane.
                height = dot(minus((float(x), float(y), 0.0), a), normal)
                start, stop = low[2] - BAND, high[2] + BAND
                if abs(normal[2]) > 1e-9:
                    middle, half = -height / normal[2], BAND / abs(normal[2])
                    start, stop = max(start, middle - half), min(stop, middle + half)
                elif abs(height) > BAND:
                    continue
                for z in range(int(start) + 1, int(stop) + 1):
                    squared = (height + z * normal[2]) ** 2
                    off_box = off_xy + max(low[2] - z, z - high[2], 0.0) ** 2
                    if max(squared, off_box) >= grid[x, y, z]:
                        continue
                    node = (float(x), float(y), float(z))
                    pa, pb, pc = minus(node, a), minus(node, b), minus(node, c)
                    if min(dot(pa, in_ab), dot(pb, in_bc), dot(pc, in_ca)) <= 0:
                        squared = min(_to_edge(pa, ab), _to_edge(pb, bc), _to_edge(pc, ca))
                    grid[x, y, z] = min(grid[x, y, z], squared)


@compiled
def _to_edge(offset: Vector, edge: Vector) -> float:
    along = min(max(dot(offset, edge) / max(dot(edge, edge), 1e-300), 0.0), 1.0)
    gap = minus(offset, times(edge, along))
    return dot(gap, gap)


@compiled
def _count_sightings(clearance: np.ndarray, sightings: np.ndarray, stride: int, step: int) -> None:
    """Shine parallel light from each node to the one `stride` on, and count those that it reaches.

    A step cannot have crossed a face if the clearances at its two ends add up to more than it.
    """
    span = abs(stride)
    rays = np.zeros(span, np.uint8)  # the clearance where each is now; 0 in shadow
    last = (len(clearance) - 1) // span * span
    for offset in range(0, last + 1, span):
        start = offset if stride > 0 else last - offset
        nodes, counts = clearance[start : start + span], sightings[start : start + span]
        for ray in range(len(nodes)):
            here = nodes[ray]  # all in bytes, so that 32 rays advance at once
            passes = (rays[ray] > np.uint8(step - np.uint8(min(here, step)))) & (here > 0)
            is_lit = passes | (here == ALWAYS_LIT)
            rays[ray] = here if is_lit else np.uint8(0)
            counts[ray] += np.uint8(is_lit)


@compiled
def _mouth_shares(pockets: np.ndarray, count: int, empty: np.ndarray) -> np.ndarray:
    """For each label, the share of its boundary that touches empty nodes."""
    mouth, boundary = np.zeros(count + 1), np.full(count + 1, 1e-9)
    labels, is_empty = pockets.ravel(), empty.ravel()
    row_stride, slice_stride = pockets.shape[2], pockets.shape[1] * pockets.shape[2]
    for node in range(len(labels)):
        if labels[node]:
            for stride in (1, -1, row_stride, -row_stride, slice_stride, -slice_stride):
                boundary[labels[node]] += labels[node + stride] == 0
                mouth[labels[node]] += is_empty[node + stride]
    return mouth / boundary


@compiled
def _signed(
    distance: np.ndarray, empty: np.ndarray, pockets: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    unsigned, is_empty, labels = distance.ravel(), empty.ravel(), pockets.ravel()
    signed = np.empty(len(unsigned), np.int8)
    for node in range(len(signed)):
        steps = max(round(abs(unsigned[node] - MARGIN) * STEPS_PER_CELL), 1)
        if is_empty[node] or is_open[labels[node]]:
            signed[node] = steps
        else:
            signed[node] = -127 if labels[node] else -steps
    return signed.reshape(distance.shape)


@compiled
def _value_at(grid: np.ndarray, x: float, y: float, z: float) -> float:
    size_x, size_y, size_z = grid.shape
    if not (0 <= x < size_x - 1 and 0 <= y < size_y - 1 and 0 <= z < size_z - 1):
        return (BAND - MARGIN) * STEPS_PER_CELL
    i, j, k = int(x), int(y), int(z)
    value = 0.0
    for di in range(2):
        for dj in range(2):
            along_z = (k + 1 - z) * grid[i + di, j + dj, k] + (z - k) * grid[i + di, j + dj, k + 1]
            value += abs(i + 1 - di - x) * abs(j + 1 - dj - y) * along_z
    return value


@compiled
def _interpolate(grid: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    values = np.empty(len(nodes), np.float32)
    for n in range(len(nodes)):
        values[n] = _value_at(grid, nodes[n, 0], nodes[n, 1], nodes[n, 2])
    return values


@compiled
def _voxels(grid: np.ndarray, origin: np.ndarray, cell: float, resolution: int) -> np.ndarray:
    filled = np.zeros((resolution, resolution, resolution), np.bool_)
    centres = ((np.arange(resolution) + 0.5) / resolution - 0.5) / cell
    xs, ys, zs = centres - origin[0] / cell, centres - origin[1] / cell, centres - origin[2] / cell
    size_x, size_y, size_z = grid.shape
    ks = np.flatnonzero((zs >= 0) & (zs < size_z - 1))
    below, line = zs[ks].astype(np.uint64), np.empty(size_z)
    above = zs[ks] - below
    for i in np.flatnonzero((xs >= 0) & (xs < size_x - 1)):
        for j in np.flatnonzero((ys >= 0) & (ys < size_y - 1)):
            # A whole column shares its weights across x and y.
            x, y, u, v = int(xs[i]), int(ys[j]), xs[i] % 1, ys[j] % 1
            for z in range(size_z):
                near = (1 - v) * grid[x, y, z] + v * grid[x, y + 1, z]
                far = (1 - v) * grid[x + 1, y, z] + v * grid[x + 1, y + 1, z]
                line[z] = (1 - u) * near + u * far
            for n in range(len(ks)):
                low, high = line[below[n]], line[below[n] + np.uint64(1)]
                filled[i, j, ks[n]] = low + above[n] * (high - low) < 0
    return filled
