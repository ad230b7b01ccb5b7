"""Distances between points and sampled surfaces.

Both clouds are sorted into trees of boxes. Neighbouring queries then walk the other tree together,
one in each lane of the processor's vectors, which is several times faster than a k-d tree.
"""

from typing import NamedTuple, Self

import numpy as np

from reconbench.geometry.mesh import Surface
from reconbench.geometry.vectors import compiled

LANES = 32  # the most points in a leaf, which is also a group of queries
BITS = 21  # per axis, in the code that orders the points

Nearest = tuple[np.ndarray, np.ndarray]
"""For each of some points [N, 3], the distance to the closest target, and its index."""


class _Group(NamedTuple):
    """Queries that walk together. Each is [LANES]."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    least: np.ndarray  # the squared distance to the best target so far
    first: np.ndarray  # where the eight targets start that it is among


class Cloud(NamedTuple):
    """A binary tree over points in Morton order. Each node covers a run of them."""

    order: np.ndarray  # [N + 8]: where each was before sorting; they are read eight at a time
    points: np.ndarray  # [3, N + 8] float32
    nodes: np.ndarray  # [M, 3]: the start and stop of the run, and the first child or 0
    boxes: np.ndarray  # [M, 6] float32: the lowest corner and the highest

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        columns = np.ascontiguousarray(points.T, np.float32)
        codes = _morton_codes(columns, columns.min(axis=1), float(np.ptp(columns, axis=1).max()))
        # Sorting the codes with each point's number in their last bits is quicker than argsort.
        spare = len(points).bit_length()
        codes = np.sort(codes >> spare << spare | np.arange(len(points)))
        order = np.pad(codes & (2**spare - 1), (0, 8), "edge")
        columns = columns.take(order, axis=1)
        return cls(order, columns, *_tree(codes, columns))

    def nearest_in(self, targets: "Cloud") -> Nearest:
        x, y, z, least = np.empty((4, LANES), np.float32)
        return _search(self, targets, _Group(x, y, z, least, np.zeros(LANES, np.int32)))


def nearest(points: np.ndarray, targets: np.ndarray) -> Nearest:
    return Cloud.of(points).nearest_in(Cloud.of(targets))


def both_ways(first: np.ndarray, second: np.ndarray) -> tuple[Nearest, Nearest]:
    a, b = Cloud.of(first), Cloud.of(second)
    return a.nearest_in(b), b.nearest_in(a)


def distance_to_surface(points: np.ndarray, surface: Surface, area: float) -> np.ndarray:
    """The distance to the closest sample, less what the gaps between samples add to it."""
    distances, closest = nearest(points, surface.points)
    feet, normals = (each.take(closest, axis=0) for each in surface)
    height = np.einsum("nd,nd->n", points - feet, normals)
    squared_gap = area / len(surface.points)
    return np.sqrt(np.maximum(distances**2 - squared_gap, height**2)).astype(np.float32)


@compiled
def _morton_codes(columns: np.ndarray, low: np.ndarray, extent: float) -> np.ndarray:
    codes, scale = np.zeros(columns.shape[1], np.int64), (2**BITS - 1) / max(extent, 1e-30)
    for axis in range(3):
        for n in range(len(codes)):
            x = int((columns[axis, n] - low[axis]) * scale) & (2**BITS - 1)
            # Spreads the bits out to every third place.
            x = (x | x << 32) & 0x1F00000000FFFF
            x = (x | x << 16) & 0x1F0000FF0000FF
            x = (x | x << 8) & 0x100F00F00F00F00F
            x = (x | x << 4) & 0x10C30C30C30C30C3
            codes[n] |= ((x | x << 2) & 0x1249249249249249) << axis
    return codes


@compiled
def _tree(codes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run is split at the highest bit in which its codes differ. No two are the same."""
    nodes = np.empty((2 * len(codes), 3), np.int32)
    nodes[0, 0], nodes[0, 1], node, count = 0, len(codes), 0, 1
    while node < count:
        start, stop, nodes[node, 2] = nodes[node, 0], nodes[node, 1], 0
        if stop - start > LANES:
            bit, last = 3 * BITS - 1, codes[stop - 1]
            while codes[start] >> bit == last >> bit:
                bit -= 1
            middle = start + np.searchsorted(codes[start:stop], last >> bit << bit)
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = start, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, stop
            count += 2
        node += 1

    boxes = np.empty((count, 6), np.float32)
    for node in range(count - 1, -1, -1):
        child = nodes[node, 2]
        for axis in range(3):
            if child:
                low = min(boxes[child, axis], boxes[child + 1, axis])
                high = max(boxes[child, 3 + axis], boxes[child + 1, 3 + axis])
            else:
                low = high = points[axis, nodes[node, 0]]
                for n in range(nodes[node, 0], nodes[node, 1]):
                    low, high = min(low, points[axis, n]), max(high, points[axis, n])
            boxes[node, axis], boxes[node, 3 + axis] = low, high
    return nodes[:count].copy(), boxes


@compiled
def _search(queries: Cloud, targets: Cloud, group: _Group) -> Nearest:
    count = queries.nodes[0, 1]
    distances, indices = np.empty(count, np.float32), np.empty(count, np.int64)
    stack = np.empty(3 * BITS + 2, np.int32)
    for leaf in range(len(queries.nodes)):
        if queries.nodes[leaf, 2]:
            continue
        start, stop = queries.nodes[leaf, 0], queries.nodes[leaf, 1]
        for lane in range(LANES):
            n = min(start + lane, stop - 1)
            group.x[lane], group.y[lane] = queries.points[0, n], queries.points[1, n]
            group.z[lane], group.least[lane] = queries.points[2, n], np.inf
        _walk(group, targets, stack)
        for lane in range(stop - start):
            x, y, z, first = group.x[lane], group.y[lane], group.z[lane], group.first[lane]
            xs, ys, zs = _eight(targets.points, first)
            closest = 0
            for k in range(8):
                is_it = _squared(xs[k] - x, ys[k] - y, zs[k] - z) == group.least[lane]
                closest = k if is_it else closest
            place = queries.order[start + lane]
            distances[place] = np.sqrt(group.least[lane])
            indices[place] = targets.order[first + closest]
    return distances, indices


@compiled
def _walk(group: _Group, targets: Cloud, stack: np.ndarray) -> None:
    """Visits each leaf whose box is nearer to some lane than the best point so far."""
    (_, points, nodes, boxes), (x, y, z, least, first) = targets, group
    middle = x[LANES // 3], y[LANES // 3], z[LANES // 3]
    stack[0], depth = 0, 1
    while depth > 0:
        depth -= 1
        node = stack[depth]
        box, child, may_improve = _box(boxes, node), nodes[node, 2], False
        for lane in range(len(x)):
            may_improve |= _to_box(box, (x[lane], y[lane], z[lane])) < least[lane]
        if may_improve and child > 0:
            swap = _to_box(_box(boxes, child), middle) > _to_box(_box(boxes, child + 1), middle)
            stack[depth], stack[depth + 1] = child + 1 - swap, child + swap  # the nearer on top
            depth += 2
        elif may_improve:
            # Points in tuples are what the compiler keeps out of the loop over lanes.
            for start in range(nodes[node, 0], nodes[node, 1], 8):
                xs, ys, zs = _eight(points, start)
                for n in range(len(x)):
                    before = after = least[n]
                    for k in range(8):
                        after = _lesser(_squared(xs[k] - x[n], ys[k] - y[n], zs[k] - z[n]), after)
                    first[n] = start if after < before else first[n]
                    least[n] = after


@compiled
def _eight(points: np.ndarray, start: int) -> tuple:
    return (
        _first_eight(points[0, start:]),
        _first_eight(points[1, start:]),
        _first_eight(points[2, start:]),
    )


@compiled
def _first_eight(v: np.ndarray) -> tuple:
    return v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]


@compiled
def _box(boxes: np.ndarray, n: int) -> tuple:
    return boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3], boxes[n, 4], boxes[n, 5]


@compiled
def _to_box(box: tuple, point: tuple) -> float:
    x, y, z = point
    return _squared(_gap(x, box[0], box[3]), _gap(y, box[1], box[4]), _gap(z, box[2], box[5]))


@compiled
def _gap(x: float, low: float, high: float) -> float:
    return x - _lesser(x if x > low else low, high)


@compiled
def _lesser(a: float, b: float) -> float:
    return a if a < b else b  # unlike `min`, this is one vector instruction


@compiled
def _squared(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z
