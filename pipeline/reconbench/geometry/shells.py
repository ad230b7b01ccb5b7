"""Splitting a mesh into closed, oriented shells and the open faces that remain.

A patch is a set of faces that are connected by edges with exactly two faces, once the mesh is
welded. It is a shell if it encloses a volume and has no holes, or only small ones.
Half-edge 3·f + c runs from corner c of face f to the next corner.
"""

from typing import NamedTuple

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.rays import cast_rays
from reconbench.geometry.vectors import compiled, cross, dot, minus, row
from reconbench.geometry.welding import (
    WELD_GRID_OFFSETS,
    WELD_TOLERANCE,
    find_first_equal_rows,
    split_t_junctions,
    weld_faces,
)

MAX_HOLE_FRACTION = 0.02  # of a patch's area


class Shells(NamedTuple):
    """The two parts of a mesh."""

    closed: Mesh  # with holes capped; solids face outwards, and cavities inwards
    open: Mesh


def split_shells(mesh: Mesh) -> Shells:
    """Split a mesh in the normalised frame. Its winding only decides which shells are cavities."""
    vertices, faces = np.ascontiguousarray(mesh.vertices, np.float64), mesh.faces
    seams = np.zeros((0, 3), np.int64)
    for offset in WELD_GRID_OFFSETS:
        if len(seams):
            faces = split_t_junctions(vertices, faces, seams)
        faces = weld_faces(vertices, faces, offset)
        patches, is_flipped, seams = _orient_patches(faces, len(vertices))
        if len(seams) == 0:
            break
    _reverse_faces(faces, np.flatnonzero(is_flipped))
    apexes, caps, cap_patches = _cap_holes(vertices, patches, seams)
    vertices, face_count = np.concatenate([vertices, apexes]), len(faces)
    faces, patches = np.concatenate([faces, caps]), np.concatenate([patches, cap_patches])

    face_areas, face_volumes = _measure_faces(vertices, faces)
    areas = np.bincount(patches[:face_count], face_areas[:face_count], face_count)
    hole_areas = np.bincount(cap_patches, face_areas[face_count:], face_count)
    volumes = np.bincount(patches, face_volumes, face_count)
    is_shell = (hole_areas <= MAX_HOLE_FRACTION * areas) & (abs(volumes) > WELD_TOLERANCE * areas)
    in_shell = is_shell[patches]
    open_mesh = Mesh(vertices, faces[:face_count][~in_shell[:face_count]])

    _reverse_faces(faces, np.flatnonzero((volumes < 0)[patches]))
    if is_shell.sum() > 1:
        flipped_areas = np.bincount(
            patches[:face_count], face_areas[:face_count] * is_flipped, face_count
        )
        # Whether most of each patch's area faced inwards in `mesh`.
        was_inverted = (volumes < 0) != (flipped_areas > areas / 2)
        is_opposed = was_inverted != was_inverted[np.argmax(abs(volumes) * is_shell)]
        opposed = np.flatnonzero((is_shell & is_opposed)[patches])
        if len(opposed):
            solids = Mesh(vertices, faces[(is_shell & ~is_opposed)[patches]])
            exposed = opposed[_find_exposed_faces(vertices[faces[opposed]], solids)]
            _reverse_faces(faces, opposed[~np.isin(patches[opposed], patches[exposed])])
    closed_mesh = Mesh(vertices, faces if in_shell.all() else faces[in_shell])
    return Shells(closed_mesh, open_mesh)


def _reverse_faces(faces: np.ndarray, indices: np.ndarray) -> None:
    faces[indices] = faces[indices, ::-1]


def _find_exposed_faces(corners: np.ndarray, solids: Mesh) -> np.ndarray:
    """Return whether each triangle of `corners` [F, 3, 3] reaches outside `solids`."""
    # Centroids too, since a bar between two solids may have all its vertices inside them.
    probes = np.concatenate([corners, corners.mean(axis=1, keepdims=True)], axis=1)
    return (cast_rays(solids, probes.reshape(-1, 3)).winding.reshape(-1, 4) == 0).any(axis=1)


def _cap_holes(
    vertices: np.ndarray, patches: np.ndarray, seams: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Close each boundary loop of each patch with a fan around the loop's centroid.

    `seams` [S, 3] has the face, start vertex and end vertex of each half-edge with no twin.
    Returns the new vertices [L, 3], the new faces [C, 3] and the patch of each new face [C].
    """
    patch, start, end = patches[seams[:, 0]], seams[:, 1], seams[:, 2]
    # Where a patch touches itself along an edge, its half-edges cancel.
    edges = find_first_equal_rows(
        np.column_stack([patch, np.minimum(start, end), np.maximum(start, end)])
    )
    is_boundary = np.bincount(edges, np.sign(end - start))[edges] != 0
    patch, start, end = patch[is_boundary], start[is_boundary], end[is_boundary]
    nodes = find_first_equal_rows(np.column_stack([np.r_[patch, patch], np.r_[start, end]]))
    parents = np.arange(len(nodes), dtype=np.int32)
    _merge_pairs(parents, nodes[: len(start)], nodes[len(start) :])
    _, loops, lengths = np.unique(
        parents[nodes[: len(start)]], return_inverse=True, return_counts=True
    )
    apexes = np.zeros((len(lengths), 3))
    np.add.at(apexes, loops, vertices[start] / lengths[loops, None])
    return apexes, np.column_stack([end, start, len(vertices) + loops]), patch


@compiled
def _orient_patches(
    faces: np.ndarray, vertex_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each face's patch, named by its first face, and whether to flip it to agree with that.

    Also returns the `seams` of `_cap_holes`, as they run after flipping.
    """
    starts = faces.ravel()
    lows, highs = np.empty(faces.size, np.int32), np.empty(faces.size, np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            start, end = faces[face, corner], faces[face, (corner + 1) % 3]
            lows[3 * face + corner], highs[3 * face + corner] = min(start, end), max(start, end)
    twins, ascends = _find_twins(lows, highs, vertex_count), starts == lows

    # Node 2·f is the front of face f, and 2·f + 1 its back. Each side of a patch is a component.
    parents = np.arange(2 * len(faces), dtype=np.int32)
    for edge, twin in enumerate(twins):
        if 0 <= twin < edge:
            side = int(ascends[edge] == ascends[twin])
            if _merge(parents, edge // 3 * 2, twin // 3 * 2 + side):
                _merge(parents, edge // 3 * 2 + 1, twin // 3 * 2 + 1 - side)
    patches, is_flipped = np.empty(len(faces), np.int64), np.empty(len(faces), np.bool_)
    for face in range(len(faces)):
        root = _find_root(parents, 2 * face)
        patches[face], is_flipped[face] = root // 2, root % 2 == 1
        for edge in range(3 * face, 3 * face + 3):
            ascends[edge] ^= is_flipped[face]

    seams, count = np.empty((faces.size, 3), np.int64), 0
    for edge, twin in enumerate(twins):
        # Twins still run the same way where a patch cannot be oriented.
        if twin < 0 or ascends[edge] == ascends[twin]:
            low, high = lows[edge], highs[edge]
            seams[count, 0] = edge // 3
            seams[count, 1], seams[count, 2] = (low, high) if ascends[edge] else (high, low)
            count += 1
    return patches, is_flipped, seams[:count]


@compiled
def _find_twins(lows: np.ndarray, highs: np.ndarray, vertex_count: int) -> np.ndarray:
    """For each half-edge between two vertices, find the only other one, or a negative value."""
    # A linked list of the half-edges at each low vertex.
    heads, links = np.full(vertex_count, -1, np.int32), np.empty(len(lows), np.int32)
    for edge, low in enumerate(lows):
        links[edge], heads[low] = heads[low], edge
    twins, first_to = np.full(len(lows), -1, np.int32), np.full(vertex_count, -1, np.int32)
    for low in range(vertex_count):
        edge = int(heads[low])
        while edge >= 0:
            first = first_to[highs[edge]]
            if first < 0 or lows[first] != low:
                first_to[highs[edge]] = edge
            elif twins[first] == -1:
                twins[first], twins[edge] = edge, first
            elif twins[first] >= 0:  # a third face; -2 keeps a fourth from pairing again
                twins[twins[first]] = -1
                twins[first] = -2
            edge = links[edge]
    return twins


@compiled
def _measure_faces(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each face's area, and its term in the signed volume of its patch."""
    areas, volumes = np.empty(len(faces)), np.empty(len(faces))
    for f in range(len(faces)):
        a, b, c = row(vertices, faces[f, 0]), row(vertices, faces[f, 1]), row(vertices, faces[f, 2])
        # From the corner nearest to the origin, so that a far vertex cancels no digits.
        for _ in range(2):
            if dot(a, a) > min(dot(b, b), dot(c, c)):
                a, b, c = b, c, a
        normal = cross(minus(b, a), minus(c, a))
        areas[f], volumes[f] = np.sqrt(dot(normal, normal)) / 2, dot(a, normal) / 6
    return areas, volumes


@compiled
def _merge_pairs(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """Merge the sets of each pair of nodes, and point every node at its root."""
    for index in range(len(first)):
        _merge(parents, first[index], second[index])
    for node in range(len(parents)):
        parents[node] = _find_root(parents, node)


@compiled
def _merge(parents: np.ndarray, first: int, second: int) -> bool:
    """Merge two union-find sets under their lowest node, and return whether they were apart."""
    first, second = _find_root(parents, first), _find_root(parents, second)
    parents[max(first, second)] = min(first, second)
    return first != second


@compiled
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
