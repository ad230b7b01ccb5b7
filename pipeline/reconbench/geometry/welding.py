"""Making faces share the vertices and edges at which they meet."""

import numpy as np

from reconbench.geometry.vectors import compiled, cross, dot, minus, row

WELD_TOLERANCE = 2.0**-20  # in the normalised frame; above the rounding error of float32
# In cells. Two close vertices can straddle a boundary of at most three of these four grids.
WELD_GRID_OFFSETS = (0.0, 0.5, 0.25, 0.75)


def weld_faces(vertices: np.ndarray, faces: np.ndarray, offset: float) -> np.ndarray:
    """Return the distinct, non-degenerate faces [F, 3], with one index for coincident vertices."""
    # Adding zero turns -0.0 into 0.0, so that equal cells have equal bits.
    cells = np.rint(vertices / WELD_TOLERANCE + offset) + 0.0
    return _drop_redundant_faces(find_first_equal_rows(cells.view(np.int64))[faces])


def split_t_junctions(vertices: np.ndarray, faces: np.ndarray, seams: np.ndarray) -> np.ndarray:
    """Split faces at the vertices of other seams that lie on their own seams.

    `seams` [S, 3] has the face and the two vertices of each half-edge with no twin. One call splits
    one edge of a face, so a face may need three.
    """
    ends = np.concatenate([seams[:, 1:], seams[:, :0:-1]])  # [2·S, 2], in both directions
    ends = ends[np.argsort(ends[:, 0], kind="stable")]
    offsets = np.searchsorted(ends[:, 0], np.arange(len(vertices) + 1))
    is_split, fans = _split_faces(vertices, faces, seams, ends[:, 1].copy(), offsets)
    return np.concatenate([faces[~is_split], np.reshape(fans, (-1, 3)).astype(np.int64)])


@compiled
def _split_faces(
    vertices: np.ndarray,
    faces: np.ndarray,
    seams: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
    """Return whether each face is split, and the faces that replace those.

    `neighbours[offsets[v] : offsets[v + 1]]` are the vertices that share a seam with vertex v.
    """
    is_split, fans = np.zeros(len(faces), np.bool_), []
    for seam in range(len(seams)):
        face, start, end = seams[seam, 0], seams[seam, 1], seams[seam, 2]
        if is_split[face]:
            continue
        apex = faces[face].sum() - start - end
        corner = 0 if faces[face, 0] == apex else 1 if faces[face, 1] == apex else 2
        start, end = faces[face, (corner + 1) % 3], faces[face, (corner + 2) % 3]
        while True:
            candidates = neighbours[offsets[start] : offsets[start + 1]]
            junction = _find_first_on_edge(vertices, candidates, start, end)
            is_split[face] |= junction != end
            if is_split[face]:
                fans.append((start, junction, apex))
            if junction == end:
                break
            start = junction
    return is_split, fans


@compiled
def _find_first_on_edge(vertices: np.ndarray, candidates: np.ndarray, start: int, end: int) -> int:
    """Find the vertex of `candidates` on the edge that is nearest to `start`, or else `end`."""
    edge = minus(row(vertices, end), row(vertices, start))
    length = np.sqrt(dot(edge, edge))
    first, first_distance = end, length * (1 - 1e-9) - WELD_TOLERANCE
    for candidate in candidates:
        offset = minus(row(vertices, candidate), row(vertices, start))
        distance, normal = dot(offset, edge) / length, cross(offset, edge)
        is_on_line = dot(normal, normal) < (WELD_TOLERANCE * length) ** 2
        if is_on_line and WELD_TOLERANCE + 1e-9 * length < distance < first_distance:
            first, first_distance = candidate, distance
    return first


@compiled
def find_first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """For each of the integer `rows` [N, K], find the lowest index of a row that equals it."""
    bit_count = int(np.log2(len(rows) + 1)) + 2
    table, first = np.full(1 << bit_count, -1, np.int32), np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        code = np.uint64(0)
        for column in range(rows.shape[1]):
            code ^= np.uint64(rows[index, column])
            code = (code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(code >> np.uint64(64 - bit_count))
        while table[slot] >= 0:
            is_equal = True
            for column in range(rows.shape[1]):
                is_equal &= rows[table[slot], column] == rows[index, column]
            if is_equal:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = index
        first[index] = table[slot]
    return first


@compiled
def _drop_redundant_faces(faces: np.ndarray) -> np.ndarray:
    corners = np.empty(faces.shape, np.int32)  # in ascending order
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        corners[face, 0], corners[face, 2] = min(a, b, c), max(a, b, c)
        corners[face, 1] = a + b + c - corners[face, 0] - corners[face, 2]
    first, count = find_first_equal_rows(corners), 0
    for face in range(len(faces)):
        if first[face] == face and corners[face, 0] < corners[face, 1] < corners[face, 2]:
            for corner in range(3):
                faces[count, corner] = faces[face, corner]
            count += 1
    return faces[:count]
