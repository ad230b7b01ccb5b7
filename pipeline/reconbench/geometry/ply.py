"""PLY, as text or binary.

General mesh libraries refuse binary faces of mixed sizes, fill the notch of a concave polygon, and
take a cut file for a whole one.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reconbench.geometry.limits import CUT, check_count
from reconbench.geometry.mesh import PLAIN_COLOUR, Mesh, Paint, joined
from reconbench.geometry.mesh_text import (
    decode_text,
    find_line_offsets,
    parse_numbers,
    remove_comments,
)
from reconbench.geometry.mtl import ReadBeside, read_textures
from reconbench.geometry.polygons import (
    average_corner_colours,
    check_triangle_count,
    concatenate_ranges,
    triangulate,
    triangulate_strips,
    unit_colours,
    validate_indices,
)

_NAMES = {
    "b": "char int8",
    "B": "uchar uint8",
    "h": "short int16",
    "H": "ushort uint16",
    "i": "int int32",
    "I": "uint uint32",
    "q": "int64",
    "Q": "uint64",
    "e": "float16",
    "f": "float float32",
    "d": "double float64",
}
TYPES = {name: code for code, names in _NAMES.items() for name in names.split()}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
FACE_ELEMENTS = ("face", "tristrips")
IGNORED_ELEMENTS = (
    "edge",
    "range_grid",
    "camera",
    "material",
    "multi_texture_vertex",
    "multi_texture_face",
)
COLOUR_NAMES = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), "rgb")
UV_NAMES = (("texture_u", "texture_v"), "st", "uv")
_HEADER = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?\s*ply\s(.{0,100000}?)[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r|$)"
)


class Property(NamedTuple):
    name: str
    kind: str  # as `struct` and NumPy spell it
    length: str | None  # the kind of a list's length


class Column(NamedTuple):
    sizes: np.ndarray  # [records]: 1 each, unless it is a list
    values: np.ndarray


class Header(NamedTuple):
    layout: str  # a key of BYTE_ORDERS
    elements: dict[str, tuple[int, list[Property]]]  # the record count and properties, by name
    texture_names: list[str]


Table = dict[str, Column]


def parse_ply(content: bytes, read_beside: ReadBeside) -> Mesh:
    """Parse a PLY file, which has no faces if it is a cloud. Raise ValueError with the cause."""
    header, body = _split_header(content)
    _check_elements(header)
    warnings: list[str] = []
    if header.layout == "ascii":
        tables = _read_text_tables(decode_text(bytes(body)), header, warnings)
    else:
        tables = _read_binary_tables(body, header.elements, BYTE_ORDERS[header.layout])

    vertex_table = tables.get("vertex", {})
    if (vertices := _stack_columns(vertex_table, "xyz")) is None:
        raise ValueError("it has no vertices with x, y and z")
    vertices = vertices.astype(float)
    parts = []  # (faces, paint) of each element that holds faces
    textures, texture_indices = read_textures(header.texture_names, read_beside, warnings)
    for name in FACE_ELEMENTS:
        if header.elements.get(name, (0,))[0]:
            faces, corners, sizes = _triangulate_element(name, tables[name], vertices)
            paint = _get_paint(vertex_table, tables[name], faces, corners, sizes, texture_indices)
            parts.append(Mesh(vertices[:0], faces, paint))
    mesh = joined(parts) if len(parts) > 1 else parts[0] if parts else Mesh.empty()
    paint = mesh.paint and replace(mesh.paint, textures=textures)
    return Mesh(vertices, mesh.faces, paint, tuple(warnings))


def list_textures(content: bytes) -> list[str]:
    """Return the names of the texture files in the header. Raise ValueError if it is invalid."""
    return _split_header(content)[0].texture_names


def ply_bytes(mesh: Mesh, precise: bool) -> bytes:
    kind = "double" if precise else "float"
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(mesh.vertices)}\n"
        + "".join(f"property {kind} {axis}\n" for axis in "xyz")
        + f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    faces = np.empty(len(mesh.faces), [("size", "B"), ("corners", "<i", 3)])
    faces["size"], faces["corners"] = 3, mesh.faces
    return header.encode() + mesh.vertices.astype(f"<{TYPES[kind]}").tobytes() + faces.tobytes()


def _split_header(content: bytes) -> tuple[Header, memoryview]:
    if b"\0" in content[:4]:  # UTF-16 or UTF-32, so the body is text too
        content = decode_text(content).encode(errors="replace")
    if not (match := _HEADER.match(content)):
        raise ValueError("truncated, or not PLY: it has no header")
    layout, properties, texture_names = "", list[Property](), []
    elements: dict[str, tuple[int, list[Property]]] = {}
    for line in match[1].decode(errors="surrogateescape").splitlines():
        match line.lower().split():
            case ["format", name, _] if name in BYTE_ORDERS:
                layout = name
            case ["element", name, count] if re.fullmatch("[0-9]+", count) and name not in elements:
                check_count(int(count), f"of {name}")
                elements[name] = int(count), (properties := [])
            case ["property", "list", length, kind, name] if {length, kind} <= TYPES.keys():
                properties.append(Property(name, TYPES[kind], TYPES[length]))
            case ["property", kind, name] if kind in TYPES:
                properties.append(Property(name, TYPES[kind], None))
            case ["comment", "texturefile", _, *_]:
                texture_names.append(line.split(maxsplit=2)[2].strip().replace("\\", "/"))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.strip()!r}, which is not PLY")
    if not layout:
        raise ValueError("its header names no format")
    return Header(layout, elements, texture_names), memoryview(content)[match.end() :]


def _check_elements(header: Header) -> None:
    """Raise ValueError for an unknown element that may hold faces."""
    for name, (count, properties) in header.elements.items():
        if count and name not in {"vertex", *FACE_ELEMENTS, *IGNORED_ELEMENTS}:
            names = " ".join([name, *(declared.name for declared in properties)])
            has_list = any(declared.length for declared in properties)
            if has_list or re.search(r"\b(face|tri|quad|poly|tet|vert|v_?\d)", names):
                raise ValueError(f"its element {name!r} may hold faces, and is not supported")


def _read_binary_tables(
    body: memoryview, elements: dict[str, tuple[int, list[Property]]], byte_order: str
) -> dict[str, Table]:
    tables, offset = {}, 0
    for name, (count, properties) in elements.items():
        tables[name], offset = _element(body, offset, count, properties, byte_order)
    is_text = byte_order == BYTE_ORDERS["ascii"]
    if (extra := body[offset:]) and (is_text or bytes(extra).strip(b"\0\r\n\t ")):
        amount = f"{len(extra) // 8:,} values" if is_text else f"{len(extra):,} bytes"
        raise ValueError(f"it holds {amount} more than its header declares")
    return tables


def _read_text_tables(text: str, header: Header, warnings: list[str]) -> dict[str, Table]:
    """Read one record per line or, if the line count differs, a stream of values."""
    text = remove_comments(text)
    values, line_offsets = parse_numbers(text), find_line_offsets(text)
    elements = {name: element for name, element in header.elements.items() if element[1]}
    if len(line_offsets) - 1 != sum(count for count, _ in elements.values()):
        as_doubles = {
            name: (count, [Property(p.name, "d", p.length and "d") for p in properties])
            for name, (count, properties) in elements.items()
        }
        return _read_binary_tables(values.data.cast("B"), as_doubles, BYTE_ORDERS["ascii"])
    tables: dict[str, Table] = {}
    for name, (count, properties) in elements.items():
        offsets, ends = line_offsets[:count], line_offsets[1 : count + 1]
        line_offsets, tables[name] = line_offsets[count:], {}
        for declared in properties:
            sizes = np.ones(count, int)
            if declared.length:
                sizes, offsets = values.take(offsets, mode="clip"), offsets + 1
            if not (is_complete := (sizes >= 0) & (offsets + sizes <= ends)).all():
                raise ValueError(
                    f"truncated or damaged: {name} {is_complete.argmin()} has fewer values than "
                    f"its header declares, and lacks {declared.name}"
                )
            sizes = sizes.astype(int)
            token_indices = concatenate_ranges(offsets, sizes) if declared.length else offsets
            tables[name][declared.name] = Column(sizes, values[token_indices])
            offsets = offsets + sizes
        if extra_count := np.count_nonzero(offsets < ends):
            warnings.append(
                f"{extra_count:,} {name} lines hold more values than the header declares; "
                "the trailing values were ignored"
            )
    return tables


def _element(
    body: memoryview, at: int, count: int, properties: list[Property], order: str
) -> tuple[dict[str, Column], int]:
    """The columns, and where the next element starts."""
    if not properties:
        return {}, at
    shortest = sum(struct.calcsize(order + (p.length or p.kind)) for p in properties)
    if at + count * shortest > len(body):
        raise ValueError(CUT)
    # Nearly always every record is laid out like the first, and all can be read at once.
    first, end = _walk(body, at, min(count, 1), properties, order)
    sizes = [int(column.sizes.sum()) for column in first]
    if at + count * (end - at) <= len(body):
        fields: list[tuple] = []
        for n, (each, size) in enumerate(zip(properties, sizes, strict=True)):
            fields += [(f"size{n}", order + each.length, ())] if each.length else []
            fields += [(f"values{n}", order + each.kind, (size,))]
        records = np.frombuffer(body, fields, count, at)
        lists = [n for n, each in enumerate(properties) if each.length]
        if all((records[f"size{n}"] == sizes[n]).all() for n in lists):
            columns = {
                each.name: Column(np.broadcast_to(sizes[n], count), records[f"values{n}"].ravel())
                for n, each in enumerate(properties)
            }
            return columns, at + records.nbytes
    walked, end = _walk(body, at, count, properties, order)
    return {each.name: column for each, column in zip(properties, walked, strict=True)}, end


def _walk(
    body: memoryview, at: int, count: int, properties: list[Property], order: str
) -> tuple[list[Column], int]:
    plan = [
        (
            p.length and struct.Struct(order + p.length),
            struct.calcsize(order + p.kind),
            list[memoryview](),
        )
        for p in properties
    ]
    try:
        for _ in range(count):
            for length, size, parts in plan:
                if length:
                    size *= max(int(length.unpack_from(body, at)[0]), 0)
                    at += length.size
                parts.append(body[at : (at := at + size)])
    except (struct.error, OverflowError, ValueError):
        raise ValueError(CUT) from None
    if at > len(body):
        raise ValueError(CUT)
    return [
        Column(
            np.array(list(map(len, parts)), int) // size,
            np.frombuffer(b"".join(parts), order + p.kind),
        )
        for p, (_, size, parts) in zip(properties, plan, strict=True)
    ], at


def _triangulate_element(
    name: str, table: Table, vertices: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the faces [F, 3], their corners' positions in the index lists, and the list sizes."""
    column = table.get("vertex_indices") or table.get("vertex_index")
    if not column:
        raise ValueError(f"its element {name!r} has no list of vertex_indices")
    sizes, indices = column
    if name == "face":
        check_triangle_count(sizes)
        indices = validate_indices(indices, len(vertices))
        corners = triangulate(vertices, sizes, indices)
    else:  # -1 restarts a strip
        is_restart = (indices == -1) | (indices == 2**32 - 1)
        restarts = np.flatnonzero(is_restart)
        strip_sizes = np.diff(np.sort(np.r_[0, sizes.cumsum(), restarts, restarts + 1]))
        corners = triangulate_strips(indices, strip_sizes)
        indices = validate_indices(np.where(is_restart, 0, indices), len(vertices))
    return indices[corners], corners, sizes


def _get_paint(
    vertex_table: Table,
    face_table: Table,
    faces: np.ndarray,
    corners: np.ndarray,
    sizes: np.ndarray,
    texture_indices: np.ndarray,
) -> Paint | None:
    """Return the faces' colours and texture coordinates, without the texture images."""
    paint = None
    if (colours := _get_colours(face_table)) is not None:
        paint = Paint.plain(average_corner_colours(colours.repeat(sizes, axis=0), corners))
    elif (colours := _get_colours(vertex_table)) is not None:
        paint = Paint.plain(average_corner_colours(colours, faces))
    if not len(texture_indices):
        return paint

    if (column := face_table.get("texcoord")) and (column.sizes == 2 * sizes).all():
        uv = column.values.reshape(-1, 2)[corners]
    elif (vertex_uv := _stack_columns(vertex_table, *UV_NAMES)) is not None:
        uv = vertex_uv[faces]
    else:
        return paint
    file_index = np.zeros(len(faces), int)
    if (numbers := _stack_columns(face_table, ["texnumber"])) is not None:
        file_index = numbers[:, 0].repeat(sizes)[corners[:, 0]].astype(int)
    is_valid = (file_index >= 0) & (file_index < len(texture_indices))
    paint = paint or Paint.plain(np.tile(PLAIN_COLOUR, (len(faces), 1)))
    return Paint.from_textures(
        paint.colours,
        np.where(is_valid, texture_indices.take(file_index, mode="clip"), -1),
        np.nan_to_num(uv.astype(np.float32), posinf=0, neginf=0),
        paint.textures,
    )


def _get_colours(table: Table) -> np.ndarray | None:
    if (colours := _stack_columns(table, *COLOUR_NAMES)) is None:
        return None
    colours = colours.astype(np.float32)
    return colours / 65535 if colours.max(initial=0) > 255 else unit_colours(colours)


def _stack_columns(table: Table, *alternatives: Sequence[str]) -> np.ndarray | None:
    """Return [records, names] for the first of `alternatives` whose names are all scalars."""
    for names in alternatives:
        if all(name in table and (table[name].sizes == 1).all() for name in names):
            return np.stack([table[name].values for name in names], axis=1)
    return None
