"""Mesh files just past the limit of 30 million faces are refused in bounded memory."""

import struct
import tracemalloc

import pytest

from reconbench.errors import BadFileError
from reconbench.geometry.mesh_files import parse_mesh

FACE_COUNT = 30_000_001
OBJ_VERTICES = b"v 0 0 0\nv 1 0 0\nv 0 1 0\n"
PLY_HEADER = (
    b"ply\nformat binary_little_endian 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
    b"property float z\nelement face 300001\nproperty list uchar uchar vertex_indices\nend_header\n"
)


@pytest.mark.parametrize(
    ("name", "prefix", "record", "record_count"),
    [
        ("triangles.obj", OBJ_VERTICES, b"f 1 2 3\n", FACE_COUNT),
        ("polygons.obj", OBJ_VERTICES, b"f" + b" 1 2 3" * 34 + b"\n", 300_001),
        ("polygons.ply", PLY_HEADER + bytes(36), struct.pack("B", 102) + b"\0\1\2" * 34, 300_001),
    ],
    ids=["triangles.obj", "polygons.obj", "polygons.ply"],
)
def test_too_many_faces_are_refused_in_bounded_memory(name, prefix, record, record_count):
    content = prefix + record * record_count
    tracemalloc.start()
    try:
        with pytest.raises(BadFileError, match=f"{name}: .*limit is 30,000,000"):
            parse_mesh(name, content, {}.get)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 3 * len(content)
