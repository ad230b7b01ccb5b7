"""Variants and damage of OBJ, OFF, PLY and STL files."""

import errno
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import reconbench
from helpers import as_trimesh, box, sphere
from reconbench.errors import BadFileError, UnreadableFileError
from reconbench.geometry.mesh_files import NoSurfaceError, companions, parse_mesh, read_mesh

BOUNDS = [[-0.5, 0, 0], [0.5, 2, 3]]
BOX = as_trimesh(box(*BOUNDS))
BOX_TEXTS = {
    "obj": BOX.export(file_type="obj", header=None),
    "off": BOX.export(file_type="off"),
    "ply": BOX.export(file_type="ply", encoding="ascii").decode(),
    "stl": BOX.export(file_type="stl_ascii"),
}
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
PLY_SQUARE = (
    "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\n"
    "property float z\n{}\nend_header\n0 0 0\n1 0 0\n0 1 0\n1 1 0\n{}\n"
)
PLY_FACES = "element face {}\nproperty list uchar int vertex_indices"
OFF_SQUARE = "OFF\n4 {} 0\n0 0 0\n1 0 0\n0 1 0\n1 1 0\n{}\n"


def parse(extension, content):
    content = content.encode() if isinstance(content, str) else content
    return parse_mesh(f"a.{extension}", content, {}.get)


def assert_is_box(mesh):
    assert (len(mesh.faces), mesh.area, mesh.bounds.tolist()) == (12, 22, BOUNDS)


@pytest.mark.parametrize("extension", BOX_TEXTS)
@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \r\n\t").encode("utf-8-sig"),
        lambda text: text.replace(".", ",").encode(),
    ],
    ids=["utf-16", "utf-16-be", "cr", "indented", "decimal-comma"],
)
def test_text_variant_reads_like_the_original(extension, encode):
    assert_is_box(parse(extension, encode(BOX_TEXTS[extension])))


@pytest.mark.parametrize("extension", BOX_TEXTS)
def test_mixed_decimal_marks_are_refused(extension):
    with pytest.raises(BadFileError, match="decimal mark is ambiguous"):
        parse(extension, BOX_TEXTS[extension].replace("-0.5", "-0,5"))


@pytest.mark.parametrize("extension", BOX_TEXTS)
@pytest.mark.parametrize("spelling", ["-1.#IND00", "1.#QNB", "1.#QNAN0e+000", "-nan(ind)"])
def test_windows_nan_coordinate_drops_its_faces(extension, spelling):
    before, _, after = BOX_TEXTS[extension].partition(" 3.0")
    mesh = parse(extension, f"{before} {spelling}{after.lstrip('0')}")
    assert len(mesh.faces) < 12 and "NaN" in mesh.warnings[0]


@pytest.mark.parametrize("extension", [*BOX_TEXTS, "gltf", "glb"])
@pytest.mark.parametrize(
    "content", [bytes(500), bytes(range(256)), b"<html>Not found</html>", b"size 123\n", b"{}"]
)
def test_undecodable_file_is_not_an_empty_prediction(extension, content):
    with pytest.raises(BadFileError) as raised:
        parse(extension, content)
    assert not isinstance(raised.value, NoSurfaceError)


@pytest.mark.parametrize(
    ("extension", "text", "message"),
    [
        ("obj", TRIANGLE + "surf 0 1 0 1 1 2 3", "free-form.*'surf'"),
        ("obj", TRIANGLE + "call other.obj", "'call other.obj'"),
        ("obj", "V 5 5 5\n" + TRIANGLE, "'V 5 5 5'"),
        ("obj", TRIANGLE + "f 1 2 3 2000000000", "invalid index"),
        ("off", "4OFF\n1 0 0\n0 0 0 1", "4OFF is not supported"),
        ("off", OFF_SQUARE.format(1, "3 0 1 2\n3 1 3 2"), "1 more lines"),
        ("ply", PLY_SQUARE.format(PLY_FACES.format(1), "3 0 1 2\n3 1 3 2"), "4 values more"),
        ("ply", PLY_SQUARE.format("element cell 1\nproperty list int int i", "3 0 1 2"), "'cell'"),
        ("stl", BOX_TEXTS["stl"] + "\nsolid second\n", "truncated"),
    ],
)
def test_geometry_that_cannot_be_read_is_refused_by_name(extension, text, message):
    with pytest.raises(BadFileError, match=message):
        parse(extension, text)


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("obj", "# C:\\models\\\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\nf 1// 2/ 4// 3/"),
        ("off", "OFF\n4 1 0\n0 0\n0\n1\n0 0\n0 1 0\n1 1 0\n4 0 1\n3 2 255 0 0"),
        ("off", OFF_SQUARE.format(2, "3 0 1 2 3\n1 3 2")),
        ("off", OFF_SQUARE.format(2, "3 0 1 2 3 1 3 2").replace("4 2 0", "4\n2\n0")),
        ("ply", PLY_SQUARE.format(PLY_FACES.format(1), "4\n0 1\n3 2")),
        ("ply", PLY_SQUARE.format(PLY_FACES.format(1).replace("face", "tristrips"), "4 0 1 2 3")),
        (
            "stl",
            "SOLID vertex loop\nFACET NORMAL 0 0 1\nOUTER LOOP\nVERTEX 0 0 0\nVERTEX 1 0 0\n"
            "VERTEX 1 1 0\nVERTEX 0 1 0\nEND LOOP\nEND FACET\nEND SOLID facet",
        ),
    ],
)
def test_unusual_layout_gives_the_unit_square(extension, text):
    normals = as_trimesh(parse(extension, text)).triangles_cross
    assert normals.tolist() == [[0, 0, 1]] * 2


def test_binary_ply_with_undeclared_bytes_is_refused():
    content = BOX.export(file_type="ply").replace(b"element face 12", b"element face 10")
    with pytest.raises(BadFileError, match="26 bytes more than its header declares"):
        parse("ply", content)


def test_binary_stl_with_a_low_count_is_read_whole():
    content = BOX.export(file_type="stl")
    assert_is_box(parse("stl", content[:80] + struct.pack("<I", 5) + content[84:]))


def test_cut_obj_warns_of_unused_vertices(tmp_path):
    text = as_trimesh(sphere(0.5)).export(file_type="obj")
    (path := tmp_path / "sphere.obj").write_text(text)
    assert reconbench.inspect(path)["warnings"] == []
    path.write_text(text[: text.index("\n", len(text) * 3 // 4)])
    assert "vertices are unused" in reconbench.inspect(path)["warnings"][0]


@given(st.lists(st.tuples(*[st.integers(-3, 3)] * 3), min_size=4, max_size=9, unique=True))
def test_triangles_of_any_polygon_have_its_boundary(ring):
    text = "".join("v {} {} {}\n".format(*corner) for corner in ring)
    text += f"f {' '.join(str(index + 1) for index in range(len(ring)))}\n"
    faces = parse("obj", text + "v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1").faces[1:].tolist()
    edges = Counter(edge for a, b, c in faces for edge in ((a, b), (b, c), (c, a)))
    boundary = edges - Counter({(b, a): count for (a, b), count in edges.items()})
    assert boundary == Counter((index, (index + 1) % len(ring)) for index in range(len(ring)))


@pytest.mark.parametrize("name", ["a.obj", "a.mtl", "a.png"])
def test_io_error_is_distinguished_from_invalid_content(tmp_path, monkeypatch, name):
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nusemtl m\n" + TRIANGLE)
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd a.png")
    (tmp_path / "a.png").touch()
    read_bytes = Path.read_bytes

    def read_or_fail(path):
        if path.name == name:
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", read_or_fail)
    with pytest.raises(UnreadableFileError, match=f"{name}: Input/output error"):
        read_mesh(tmp_path / "a.obj")


def test_companions_lists_every_library_and_texture(tmp_path):
    (tmp_path / "a.obj").write_text("mtllib a b.mtl c.mtl\n" + TRIANGLE, encoding="utf-16")
    (tmp_path / "c.mtl").write_text("newmtl m\nmap_Kd -o 1 1 c.png")
    (tmp_path / "a.ply").write_text(PLY_SQUARE.format("comment TextureFile My Map.png", ""))
    assert companions(tmp_path / "a.obj", None) == ["a b.mtl", "c.mtl", "c.png"]
    assert companions(tmp_path / "a.ply", None) == ["My Map.png"]


def test_polygon_with_collinear_corners_keeps_its_area():
    ring = [(0, 0), (1, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1)]
    text = "".join(f"v {x} {y} 0\n" for x, y in np.roll(ring, 3, axis=0))
    mesh = parse("obj", text + "f 1 2 3 4 5 6 7 8 9 10")
    assert (len(mesh.faces), mesh.area) == (8, 5)


def test_empty_obj_from_trimesh_is_an_empty_prediction():
    with pytest.raises(NoSurfaceError):
        parse("obj", trimesh.Trimesh().export(file_type="obj"))


@pytest.mark.parametrize("statement", ["l 4 5", "l -2/1 -1/1", "p 4\np 5", "e 4 5"])
def test_obj_line_elements_are_no_sign_of_truncation(statement):
    assert parse("obj", f"{TRIANGLE}v 5 0 0\nv 6 0 0\n{statement}\n").warnings == ()


def test_obj_truncated_inside_a_line_warns_of_one_unused_vertex():
    text = "v 9 9 9\n" + as_trimesh(sphere(0.5)).export(file_type="obj").rstrip()
    assert parse("obj", text + "\n").warnings == ()
    assert "may be truncated" in parse("obj", text).warnings[0]


def test_obj_truncated_before_its_faces_warns(tmp_path):
    (path := tmp_path / "a.obj").write_text("v 0 0 1\nv 1 0 0\nv 0 1 0\nvt 0 0\n")
    assert "may be truncated" in reconbench.inspect(path)["warnings"][0]


@pytest.mark.parametrize("lines", ["newmtl m\nKd 1 0 0\nillum 2\n", "// 8 vertices\n"])
def test_obj_statements_without_geometry_are_ignored_with_a_warning(lines):
    mesh = parse("obj", lines + BOX_TEXTS["obj"])
    assert_is_box(mesh)
    assert "ignored lines" in mesh.warnings[0]
