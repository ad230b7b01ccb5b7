"""OFF, with comments, colours, polygons, and ModelNet's counts glued to the keyword."""

import contextlib
import re

import numpy as np

from reconbench.geometry.limits import CUT, check_count
from reconbench.geometry.mesh import PLAIN_COLOUR, Mesh
from reconbench.geometry.mesh_text import (
    decode_text,
    find_line_offsets,
    parse_numbers,
    remove_comments,
)
from reconbench.geometry.polygons import (
    check_triangle_count,
    concatenate_ranges,
    mesh_of_polygons,
    unit_colours,
    validate_indices,
)

_HEADER = re.compile(
    r"\s*(?P<uv>ST)?(?P<colours>C)?(?P<normals>N)?OFF\s*"
    r"(?P<vertices>\d+)\s+(?P<faces>\d+) *(?:\n\s*(?=\d+ *\n))?(?P<edges>\d*).*",
    re.ASCII | re.IGNORECASE,
)


def parse_off(content: bytes) -> Mesh:
    """Parse a text OFF file. Raise ValueError with the cause."""
    if variant := re.match(rb"\w*OFF\s+BINARY|\w*[4n]OFF", content):
        raise ValueError(f"{variant[0].decode()} is not supported; export it as 3D text OFF")
    text = remove_comments(decode_text(content))
    if not (header := _HEADER.match(text)):
        raise ValueError("not a text OFF file: it does not start with OFF and its counts")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    check_count(max(vertex_count, face_count), "vertices or faces")
    body = text[header.end() :]
    values, line_offsets = parse_numbers(body), find_line_offsets(body)

    colour_column = 6 if header["normals"] else 3
    vertex_width = colour_column + 4 * bool(header["colours"]) + 2 * bool(header["uv"])
    vertex_offsets = _find_vertex_offsets(line_offsets, vertex_count, vertex_width)
    face_lines = line_offsets[line_offsets >= vertex_offsets[-1]]
    face_offsets = _find_face_offsets(values, face_lines, face_count)
    extra_lines = np.diff(line_offsets[line_offsets >= face_offsets[-1]])
    is_edge_list = len(extra_lines) == int(header["edges"] or 0) and (extra_lines == 2).all()
    if len(extra_lines) and not is_edge_list:
        raise ValueError(
            f"it has {len(extra_lines)} more lines than the {vertex_count} vertices and "
            f"{face_count} faces that its header declares"
        )

    vertex_starts, face_starts = vertex_offsets[:-1, None], face_offsets[:-1]
    sizes = values[face_starts].astype(int)
    check_triangle_count(sizes)
    indices = validate_indices(values[concatenate_ranges(face_starts + 1, sizes)], vertex_count)
    colours = None  # [corners, 3]
    if header["colours"] and (np.diff(vertex_offsets) >= colour_column + 3).all():
        colours = unit_colours(values[vertex_starts + colour_column + np.arange(3)])[indices]
    if (has_colour := np.diff(face_offsets) - sizes > 3).any():
        colours = np.tile(PLAIN_COLOUR, (len(indices), 1)) if colours is None else colours
        face_colours = values[(face_starts + sizes + 1)[has_colour, None] + np.arange(3)]
        colours[has_colour.repeat(sizes)] = unit_colours(face_colours).repeat(sizes[has_colour], 0)
    return mesh_of_polygons(values[vertex_starts + np.arange(3)], sizes, indices, colours)


def _find_vertex_offsets(line_offsets: np.ndarray, count: int, width: int) -> np.ndarray:
    """Return the token index of each vertex, then that of the first face [count + 1]."""
    if len(line_offsets) <= count:
        raise ValueError(CUT)
    if (np.diff(line_offsets[: count + 1]) >= 3).all():
        return line_offsets[: count + 1]
    offsets = width * np.arange(count + 1)  # a vertex spans several lines
    if not np.isin(offsets, line_offsets).all():
        raise ValueError(f"truncated or damaged: a vertex does not have {width} numbers")
    return offsets


def _find_face_offsets(values: np.ndarray, line_offsets: np.ndarray, count: int) -> np.ndarray:
    """Return the token index of each face, then the end of the last [count + 1].

    A face may span several lines. Its optional colour is the rest of its last line, so faces may
    share a line only in a file without face colours.
    """
    if len(line_offsets) > count:
        offsets = line_offsets[: count + 1]
        sizes = values[offsets[:-1]]
        if ((sizes >= 3) & (sizes % 1 == 0) & (sizes < np.diff(offsets))).all():
            return offsets
    with contextlib.suppress(ValueError):
        offsets = _scan_faces(values, np.arange(line_offsets[0], len(values) + 1), count)
        if offsets[-1] == len(values):
            return offsets
    return _scan_faces(values, line_offsets, count)


def _scan_faces(values: np.ndarray, boundaries: np.ndarray, count: int) -> np.ndarray:
    """Return offsets [count + 1] of faces that each extend to the next of `boundaries`."""
    offsets = [boundaries[0]]
    for face_index in range(count):
        if (start := offsets[-1]) == len(values):
            raise ValueError(CUT)
        if not (0 <= (size := values[start]) < len(values) - start and size % 1 == 0):
            raise ValueError(f"truncated or damaged: face {face_index} lacks corners")
        offsets.append(boundaries[boundaries.searchsorted(start + int(size) + 1)])
    return np.array(offsets)
