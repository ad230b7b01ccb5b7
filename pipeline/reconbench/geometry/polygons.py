"""Polygons as triangles, without filling the notch of a concave one."""

from collections import Counter, defaultdict

import mapbox_earcut
import numpy as np

from reconbench.geometry.limits import check_count
from reconbench.geometry.mesh import Mesh, Paint


def mesh_of_polygons(
    vertices: np.ndarray,
    sizes: np.ndarray,
    indices: np.ndarray,
    colours: np.ndarray | None = None,
) -> Mesh:
    """`indices` lists each polygon's vertices in turn, and `colours` in 0..1 go with `indices`."""
    indices = validate_indices(indices, len(vertices))
    corners = triangulate(vertices, sizes, indices)
    paint = None if colours is None else Paint.plain(average_corner_colours(colours, corners))
    return Mesh(vertices, indices[corners], paint)


def validate_indices(indices: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return `indices` as int64. Raise ValueError unless all are integers below `vertex_count`."""
    if indices.dtype.kind == "f" and (is_fractional := indices != np.floor(indices)).any():
        raise ValueError(f"vertex indices must be integers, got {indices[is_fractional][0]:g}")
    if indices.size and (indices.min() < 0 or indices.max() >= vertex_count):
        raise ValueError(f"a face names a vertex that is not among the file's {vertex_count}")
    return indices.astype(np.int64, copy=False)


def check_triangle_count(sizes: np.ndarray) -> None:
    """Raise ValueError if polygons or strips with `sizes` corners exceed the face limit."""
    check_count(int(sizes.sum()) - 2 * len(sizes), "triangles")


def average_corner_colours(colours: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return each triangle's colour [F, 3], where `corners` [F, 3] indexes `colours` [C, 3]."""
    return np.nan_to_num(colours[corners].mean(axis=1)).clip(0, 1)


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + size)` over `starts` and `sizes`."""
    return np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)


def triangulate_strips(indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return triangles [F, 3] as positions in `indices`, which lists each strip in turn.

    A triangle that repeats a vertex only joins two runs of a strip, and is omitted.
    """
    triangle_counts = np.maximum(sizes - 2, 0)
    check_count(int(triangle_counts.sum()), "triangles")
    starts = sizes.cumsum() - sizes
    first = concatenate_ranges(starts, triangle_counts)
    parity = (first - starts.repeat(triangle_counts)) % 2  # the winding alternates
    corners = np.stack([first, first + 1 + parity, first + 2 - parity], axis=1)
    a, b, c = indices[corners].T
    return corners[(a != b) & (b != c) & (c != a)]


def unit_colours(colours: np.ndarray) -> np.ndarray:
    """Files hold either 0..1 or 0..255."""
    return colours / 255 if colours.max(initial=0) > 1 else colours


def triangulate(vertices: np.ndarray, sizes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return triangles [F, 3] as positions in `indices`, which lists each polygon in turn."""
    if (sizes == 3).all():
        return np.arange(len(indices)).reshape(-1, 3)
    if sizes.max() < 3:
        raise ValueError(f"a face needs 3 corners, but the largest has {sizes.max()}")
    corners = vertices[indices]
    starts = np.cumsum(sizes) - sizes
    triangles = [starts[sizes == 3, None] + np.arange(3)]
    for size in np.unique(sizes[sizes > 3]):
        rings = starts[sizes == size, None] + np.arange(size)  # [P, size]
        spokes = corners[rings[:, 1:]] - corners[rings[:, :1]]
        blades = np.cross(spokes[:, :-1], spokes[:, 1:])  # [P, size - 2, 3]
        normals = blades.sum(axis=1)
        # A fan covers a polygon exactly when none of its blades is turned over.
        folded = (np.einsum("pbd,pd->pb", blades, normals) < 0).any(axis=1)
        fan = np.array([(0, k, k + 1) for k in range(1, size - 1)])
        triangles.append(rings[~folded][:, fan].reshape(-1, 3))
        for ring, normal in zip(rings[folded], normals[folded], strict=True):
            triangles.append(ring[_clip_ears(corners[ring] - corners[ring[0]], normal)])
    return np.concatenate(triangles)


def _clip_ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    axis = np.abs(normal).argmax()
    flat = np.ascontiguousarray(ring[:, [(axis + 1) % 3, (axis + 2) % 3]])
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3)
    ears = ears if normal[axis] > 0 else ears[:, ::-1]  # earcut always winds anticlockwise
    return ears if len(ears) == len(ring) - 2 else _fill_gaps(ears, len(ring))


def _fill_gaps(triangles: np.ndarray, corner_count: int) -> np.ndarray:
    """Add fans to `triangles` [F, 3] until their boundary is the polygon's own.

    Earcut omits collinear corners, and the part of a twisted polygon whose projection intersects
    itself. Either would open a closed mesh.
    """
    edges = Counter((index, (index + 1) % corner_count) for index in range(corner_count))
    result = triangles.tolist()
    edges.update(edge for a, b, c in result for edge in ((b, a), (c, b), (a, c)))
    successors: dict[int, list[int]] = defaultdict(list)  # along the boundaries of the gaps
    for (start, end), count in edges.items():
        successors[start] += [end] * (count - edges[end, start])
    for apex, ends in successors.items():
        while ends:
            corner = ends.pop()
            while (next_corner := successors[corner].pop()) != apex:
                result.append([apex, corner, next_corner])
                corner = next_corner
    return np.array(result, np.int64).reshape(-1, 3)
