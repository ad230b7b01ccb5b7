"""Wavefront OBJ with its materials.

General mesh libraries fill the notch of a concave polygon and misplace negative indices without
an error, and real furniture has both.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from reconbench.geometry.limits import MOST_ELEMENTS, check_count
from reconbench.geometry.mesh import PLAIN_COLOUR, Mesh, Paint
from reconbench.geometry.mesh_text import (
    count_tokens,
    decode_text,
    normalise_numbers,
    remove_comments,
)
from reconbench.geometry.mtl import Material, ReadBeside, read_materials, read_textures
from reconbench.geometry.polygons import (
    average_corner_colours,
    triangulate,
    unit_colours,
    validate_indices,
)

MAX_UNUSED_VERTEX_FRACTION = 0.05  # above which the file is reported as possibly truncated
FREE_FORM_KEYWORDS = {"cstype", "curv", "curv2", "surf", "bsp", "bzp", "cdc", "cdp"}
# Lines, points and MeshCNN's edges have no area, but they use vertices.
LINE_KEYWORDS = {"l", "p", "e"}
IGNORED_KEYWORDS = {
    *("vn", "vp", "vc", "vw", "o", "g", "s", "mg", "mtllib", "maplib", "usemap", "lod"),
    *("bevel", "c_interp", "d_interp", "shadow_obj", "trace_obj", "ctech", "stech"),
}
# Inline MTL statements, and comments in other languages' syntax. Their numbers are no geometry.
_NON_GEOMETRY_KEYWORD = re.compile(
    r"(?i)newmtl|K[adse]|N[si]|T[rf]|d|illum|map_.*|bump|(//|[;%!$]).*"
)
# Consecutive lines with one keyword. The bound on their number bounds the regex engine's stack.
_BLOCK = re.compile(r"(#|[^\s#]+).*(?:\n *\1 .*){0,10000}")


@dataclass
class _Statements:
    """The blocks of lines that define a file's geometry, without comments."""

    vertex_blocks: list[str] = field(default_factory=list)
    uv_blocks: list[str] = field(default_factory=list)
    face_blocks: list[str] = field(default_factory=list)
    # Per face block: its line count, its material's index, and how many v and vt precede it.
    face_contexts: list[tuple[int, int, int, int]] = field(default_factory=list)
    # Per block of LINE_KEYWORDS: its text, and how many v precede it.
    line_blocks: list[tuple[str, int]] = field(default_factory=list)
    material_indices: dict[str, int] = field(default_factory=lambda: {"": 0})
    warnings: list[str] = field(default_factory=list)


def parse_obj(content: bytes, read_beside: ReadBeside) -> Mesh:
    """Parse an OBJ file. Raise ValueError, with the cause, if the geometry cannot be read."""
    text = _join_continued_lines(decode_text(content))
    statements = _group_statements(text)
    if statements.vertex_blocks == ["v "] and statements.face_blocks == ["f "]:
        return Mesh.empty()  # as trimesh exports it
    vertex_lines, warnings = _split_number_lines(statements.vertex_blocks), statements.warnings
    vertices = _parse_columns(vertex_lines, 3, "vertex")
    if not statements.face_blocks:
        if statements.uv_blocks:
            warnings.append("it has texture coordinates but no faces; the file may be truncated")
        return Mesh(vertices, Mesh.empty().faces, warnings=tuple(warnings))

    polygon_counts, *contexts = np.array(statements.face_contexts).T
    sizes, vertex_of_corner, uv_of_corner = _parse_corners(statements.face_blocks)
    corner_counts = np.add.reduceat(sizes, polygon_counts.cumsum() - polygon_counts)
    material_of_corner, vertices_before, uvs_before = np.repeat(contexts, corner_counts, axis=1)
    vertex_of_corner += np.where(vertex_of_corner < 0, vertices_before, -1)
    uv_of_corner += np.where(uv_of_corner < 0, uvs_before, -1)
    corners = triangulate(vertices, sizes, validate_indices(vertex_of_corner, len(vertices)))
    faces = vertex_of_corner[corners]

    library = read_materials(text, read_beside, warnings)
    materials = [library.get(name, Material()) for name in statements.material_indices]
    material_of_face = material_of_corner[corners[:, 0]]
    textures, texture_of_material = read_textures(
        [material.texture for material in materials], read_beside, warnings
    )
    uv, has_uv = _get_face_uv(statements.uv_blocks, uv_of_corner[corners])
    for index, material in enumerate(materials):
        if (material.uv_scale, material.uv_offset) != ((1, 1), (0, 0)):
            is_selected = material_of_face == index
            uv[is_selected] = uv[is_selected] * material.uv_scale + material.uv_offset
    paint = Paint.from_textures(
        _get_face_colours(materials, material_of_face, vertex_lines, faces),
        np.where(has_uv, texture_of_material[material_of_face], -1),
        uv,
        textures,
    )
    unused_count = _count_unused_vertices(len(vertices), vertex_of_corner, statements.line_blocks)
    warnings += _detect_truncation(len(vertices), unused_count, sizes[-1], text.endswith("\n"))
    return Mesh(vertices, faces, paint, tuple(warnings))


def _count_unused_vertices(
    vertex_count: int, face_indices: np.ndarray, line_blocks: list[tuple[str, int]]
) -> int:
    """Count the vertices that belong to no face, line or point element."""
    line_indices = [
        index + (vertices_before if index < 0 else -1)
        for block, vertices_before in line_blocks
        for index in map(int, re.findall(r" (-?\d+)", block))
    ]
    is_unused = np.ones(vertex_count, bool)
    is_unused[face_indices] = False
    is_unused[[index for index in line_indices if 0 <= index < vertex_count]] = False
    return int(is_unused.sum())


def _detect_truncation(
    vertex_count: int, unused_count: int, last_face_size: int, has_final_newline: bool
) -> list[str]:
    """Return warnings for the signs of truncation, as OBJ declares no counts to check."""
    if unused_count > (MAX_UNUSED_VERTEX_FRACTION * vertex_count if has_final_newline else 0):
        sign = f"{unused_count:,} of {vertex_count:,} vertices are unused by any face"
    elif last_face_size < 3 and not has_final_newline:
        sign = "the last face has fewer than 3 corners"
    else:
        return []
    return [f"{sign}; the file may be truncated"]


def _join_continued_lines(text: str) -> str:
    if "\\" not in text:
        return text
    # A comment may end in a backslash, as a Windows directory does, and is not continued.
    return re.sub(r"\\ *\n", " ", re.sub(r"#(.*)\\ *\n", r"#\1\n", text))


def _group_statements(text: str) -> _Statements:
    """Sort the lines by keyword, enforcing the size limits before any number is parsed."""
    may_exceed_limit = len(text) > 2 * MOST_ELEMENTS  # a triangle takes at least 2 characters
    if may_exceed_limit:
        check_count(text.count("\nf "), "faces")
        check_count(text.count("\nv "), "vertices")
    statements = _Statements()
    unknown_keywords: set[str] = set()
    vertex_count = uv_count = triangle_count = material_index = 0
    for match in _BLOCK.finditer(text):
        block, keyword = match[0], match[1]
        if keyword == "v":
            statements.vertex_blocks.append(remove_comments(block))
            check_count(vertex_count := vertex_count + block.count("\n") + 1, "vertices or more")
        elif keyword == "vt":
            statements.uv_blocks.append(remove_comments(block))
            uv_count += block.count("\n") + 1
        elif keyword == "f":
            block, line_count = remove_comments(block), block.count("\n") + 1
            if may_exceed_limit:
                triangle_count += count_tokens(block) - 3 * line_count
                check_count(triangle_count, "triangles or more")
            statements.face_blocks.append(block)
            statements.face_contexts.append((line_count, material_index, vertex_count, uv_count))
        elif keyword == "usemtl":
            name = block.rpartition("\n")[2].strip().removeprefix(keyword).strip()
            indices = statements.material_indices
            material_index = indices.setdefault(name, len(indices))
        elif keyword in LINE_KEYWORDS:
            statements.line_blocks.append((remove_comments(block), vertex_count))
        elif keyword in FREE_FORM_KEYWORDS:
            raise ValueError(
                f"free-form curves and surfaces ({keyword!r}) are not supported; export polygons"
            )
        elif keyword != "#" and keyword not in IGNORED_KEYWORDS:
            unknown_keywords.add(keyword)
            # Without numbers or another file to include, a statement cannot define geometry.
            has_number = re.search(r"(?<![^\s,;])[-+.]?\d", remove_comments(block))
            if keyword == "call" or (has_number and not _NON_GEOMETRY_KEYWORD.fullmatch(keyword)):
                raise ValueError(f"unknown OBJ statement {block[:60].splitlines()[0]!r}")
    if unknown_keywords:
        names = ", ".join(repr(keyword[:20]) for keyword in sorted(unknown_keywords)[:3])
        if not statements.vertex_blocks:
            raise ValueError(f"not an OBJ file: it has no vertices, and lines that start {names}")
        statements.warnings.append(f"ignored lines with the unknown keywords {names}")
    return statements


def _split_number_lines(blocks: list[str]) -> list[str]:
    return normalise_numbers("\n".join(blocks)).split("\n") if blocks else []


def _parse_columns(lines: list[str], column_count: int, name: str) -> np.ndarray:
    """Parse the first `column_count` numbers after the keyword of each line."""
    if not lines:
        return np.zeros((0, column_count))
    try:
        return np.loadtxt(lines, usecols=range(1, column_count + 1), ndmin=2)
    except ValueError as error:
        raise ValueError(
            f"truncated or damaged: a {name} does not have {column_count} numbers ({error})"
        ) from None


def _parse_corners(blocks: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each polygon's size, and each corner's v and vt as written (0 where vt is absent)."""
    # Corners are v, v/vt, v//vn or v/vt/vn. Sentinels that no index can equal stand in for the
    # separators, so that one call parses all of them.
    new_polygon, slash = 10**9, 10**9 + 1
    text = "\n".join([*blocks, "f 0"]).replace("//", "/0/")
    text = text.replace("/ ", " ").replace("/\n", "\n")
    separator_count = text.count("f") + text.count("/")
    try:
        tokens = np.fromstring(
            text.replace("f", str(new_polygon)).replace("/", f" {slash} "), np.int64, sep=" "
        )
    except ValueError:
        token = re.search(r"(?<!\S)(?!(?:f|[-+]?\d+(?:/[-+]?\d+)*)(?!\S))\S{1,40}", text)
        raise ValueError(f"vertex indices must be integers, got {token and token[0]!r}") from None
    is_polygon_start, is_slash = tokens == new_polygon, tokens == slash
    line_count = text.count("\n") + 1
    if (tokens >= new_polygon).sum() != separator_count or is_polygon_start.sum() != line_count:
        raise ValueError("damaged: a face names a vertex with an invalid index")
    positions = np.flatnonzero((~is_polygon_start & ~is_slash & ~np.roll(is_slash, 1))[:-1])
    sizes = np.diff(np.searchsorted(positions, np.flatnonzero(is_polygon_start)))
    return sizes, tokens[positions], np.where(is_slash[positions + 1], tokens[positions + 2], 0)


def _get_face_uv(uv_blocks: list[str], uv_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the texture coordinates [F, 3, 2] at `uv_indices` [F, 3], and which faces have any."""
    lines = _split_number_lines(uv_blocks)
    has_uv = np.asarray(((uv_indices >= 0) & (uv_indices < len(lines))).all(axis=1))
    uv = np.zeros((len(uv_indices), 3, 2), np.float32)
    if has_uv.any():
        table = _parse_columns([f"{line} 0" for line in lines], 2, "texture coordinate")
        uv[has_uv] = np.nan_to_num(table.astype(np.float32), posinf=0, neginf=0)[uv_indices[has_uv]]
    return uv, has_uv


def _get_face_colours(
    materials: list[Material],
    material_of_face: np.ndarray,
    vertex_lines: list[str],
    faces: np.ndarray,
) -> np.ndarray:
    """Return each face's material colour, times the colours that follow the positions, if any."""
    try:
        vertex_colours = np.loadtxt(vertex_lines, np.float32, usecols=(4, 5, 6), ndmin=2)
    except ValueError:
        default, factor = PLAIN_COLOUR, np.ones(3, np.float32)
    else:
        default = (1.0, 1.0, 1.0)
        factor = average_corner_colours(unit_colours(np.nan_to_num(vertex_colours)), faces)
    colours = [default if material.colour is None else material.colour for material in materials]
    return np.array(colours, np.float32)[material_of_face] * factor
