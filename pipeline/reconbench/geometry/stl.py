"""STL, as text or binary."""

import contextlib
import re

import numpy as np

from reconbench.geometry.limits import check_count
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_text import decode_text, parse_numbers
from reconbench.geometry.polygons import mesh_of_polygons

HEADER_SIZE = 84
RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def parse_stl(content: bytes) -> Mesh:
    """Parse an STL file. Raise ValueError with the cause."""
    declared_count = int.from_bytes(content[80:HEADER_SIZE], "little")
    # A binary header may start with "solid" too, but its count contains a NUL byte or matches.
    if len(content) != HEADER_SIZE + RECORD.itemsize * declared_count and _is_text(content):
        return _parse_text(decode_text(content).lower())
    return _parse_binary(content, declared_count)


def _is_text(content: bytes) -> bool:
    with contextlib.suppress(ValueError):
        return bool(decode_text(content[:1000]))
    return False


def _parse_binary(content: bytes, declared_count: int) -> Mesh:
    stored_count, remainder = divmod(len(content) - HEADER_SIZE, RECORD.itemsize)
    mismatch = f"its header declares {declared_count:,} triangles, but it holds"
    if stored_count < declared_count:
        raise ValueError(f"truncated: {mismatch} {max(stored_count, 0):,}")
    check_count(stored_count, "triangles")
    warnings: tuple[str, ...] = ()
    if stored_count > declared_count:
        if np.frombuffer(content, np.uint8)[HEADER_SIZE + RECORD.itemsize * declared_count :].any():
            if remainder:
                raise ValueError(f"{mismatch} {stored_count:,} and {remainder} more bytes")
            warnings = (f"{mismatch} {stored_count:,}; all were read",)
        elif declared_count:
            stored_count = declared_count  # the rest is padding
        else:
            raise ValueError("damaged: it holds only NUL bytes after its header")
    corners = np.frombuffer(content, RECORD, stored_count, HEADER_SIZE)["corners"]
    vertices = corners.astype(float).reshape(-1, 3)
    return Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), warnings=warnings)


def _parse_text(text: str) -> Mesh:
    if "solid" not in text:
        raise ValueError(f"not an STL file: expected 'solid', got {text.lstrip()[:20]!r}")
    text = re.sub(r"solid.*?(?=facet +normal|end[ _]*solid|\n|$)", "solid ", text)  # without names
    if not re.search(r"end[ _]*solid(?![\s\S]*(?:solid|facet))", text[text.rfind("loop") + 1 :]):
        raise ValueError("truncated: it does not end with 'endsolid'")
    corner_count = text.count("vertex")
    check_count(corner_count // 3, "triangles")
    # Only the text between "outer loop" and "endloop" is parsed, as normals are often invalid.
    loops = text.split("loop")[1::2]
    sizes = np.array([loop.count("vertex") for loop in loops], int)
    if sizes.sum() != corner_count or (sizes < 3).any() or text.count("facet") > 2 * len(loops):
        raise ValueError("damaged: each facet needs 'outer loop', 3 vertices and 'endloop'")
    numbers = parse_numbers(" ".join(loops).replace("vertex", " ").replace("end", " "))
    if len(numbers) != 3 * corner_count:
        raise ValueError(f"damaged: its {corner_count} vertices have {len(numbers)} coordinates")
    return mesh_of_polygons(numbers.reshape(-1, 3), sizes, np.arange(corner_count))
