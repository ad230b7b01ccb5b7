import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import as_trimesh, box
from reconbench.errors import BadFileError
from reconbench.geometry.mesh import PLAIN_COLOUR, Mesh
from reconbench.geometry.mesh_files import NoSurfaceError, parse_mesh, read_mesh, write_mesh

SQUARE = "v 0 0 0\nv 2 0 0\nv 2 3 0\nv 0 3 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nvn 0 0 1\n"


def parse(text, **files):
    return parse_mesh("shape.obj", text if isinstance(text, bytes) else text.encode(), files.get)


@pytest.mark.parametrize(
    "faces",
    [
        "f 1 2 3 4",
        "f 1/1 2/2 3/3 4/4\n",
        "f 1//1 2//1 3//1\nf 1/1/1 3/3/1 4/4/1",
        "f -4 -3 -2 -1\nv 9 9 9\n",
        "  f\t1  2 3 4  # a comment with an f\nl 1 3\nf 1 2\n",
        "f 1 2 \\\n 3 4",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"o caf\xe9\n"])
def test_every_spelling_of_a_rectangle_reads_the_same(faces, newline, start):
    mesh = parse(start + (SQUARE + faces).replace("\n", newline).encode())
    assert mesh.area == pytest.approx(6)
    assert mesh.bounds.tolist() == [[0, 0, 0], [2, 3, 0]]


@given(st.lists(st.floats(0.1, 1), min_size=4, max_size=12), st.permutations([0, 1, 2]))
def test_a_star_polygon_keeps_its_area_and_its_side(radii, axes):
    step = 2 * np.pi / len(radii)
    angles = np.arange(len(radii)) * step
    ring = np.c_[radii * np.cos(angles), radii * np.sin(angles), np.zeros(len(radii))][:, axes]
    text = "".join(f"v {x} {y} {z}\n" for x, y, z in ring)
    mesh = parse(text + "f " + " ".join(str(n + 1) for n in range(len(ring))))
    assert mesh.area == pytest.approx(np.dot(radii, np.roll(radii, 1)) * np.sin(step) / 2)
    assert (as_trimesh(mesh).triangles_cross @ np.cross(ring[0], ring[1]) > -1e-12).all()


@given(st.lists(st.sampled_from(["v", "vt", "f", "1", "2", "3", "-1", "0", "/", "x", "\n", "9e9"])))
def test_nonsense_is_read_or_refused_by_name(words):
    try:
        mesh = parse(SQUARE + " ".join(words))
    except BadFileError as error:
        assert str(error).startswith("shape.obj: ")
    else:
        assert mesh.area > 0


def test_materials_give_colours_and_textures_and_missing_ones_fall_back():
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), (10, 200, 30)).save(picture, "PNG")
    library = b"newmtl red\nKd 1 0 0\nnewmtl wood\nmap_Kd -s 1 1 1 maps\\my wood.png\n"
    library += b"newmtl lost\nKd 0 0 1\nmap_Kd C:/gone.jpg\n"
    faces = "".join(f"usemtl {name}\nf 1/1 2/2 3/3\n" for name in ("red", "wood", "lost", "none"))
    files = {"a.mtl": library, "maps/my wood.png": picture.getvalue()}
    mesh = parse("mtllib a.mtl\nmtllib b.mtl\n" + SQUARE + faces, **files)
    np.testing.assert_allclose(mesh.paint.colours[[0, 2, 3]], [(1, 0, 0), (0, 0, 1), PLAIN_COLOUR])
    assert mesh.paint.texture_of_face.tolist() == [-1, 0, -1, -1]
    assert mesh.paint.textures[0, 0, 0].tolist() == [10, 200, 30]
    assert "b.mtl" in mesh.warnings[0] and "gone.jpg" in mesh.warnings[1]


def test_faces_with_a_nan_vertex_are_dropped_with_a_warning():
    mesh = parse(SQUARE + "v nan 0 0\nf 1 2 3 4\nf 1 2 5\n")
    assert mesh.area == pytest.approx(6)
    assert "non-finite" in mesh.warnings[0]


@pytest.mark.parametrize("suffix", ["obj", "off", "ply", "stl", "glb"])
def test_a_written_mesh_reads_back(tmp_path, suffix):
    write_mesh(path := tmp_path / f"box.{suffix}", box((0, 0, 0), (1, 2, 3)))
    assert read_mesh(path).area == pytest.approx(22)
    assert read_mesh(path).bounds.tolist() == [[0, 0, 0], [1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.stl", {"file_type": "stl"}),
        ("a.stl", {"file_type": "stl_ascii"}),
        ("a.ply", {"file_type": "ply"}),
        ("a.ply", {"file_type": "ply", "encoding": "ascii"}),
        ("a.off", {"file_type": "off"}),
    ],
)
def test_a_cut_file_is_refused_and_a_whole_one_is_not(name, options):
    content = as_trimesh(box((0, 0, 0), (1, 2, 3))).export(**options)
    content = content.encode() if isinstance(content, str) else content
    assert parse_mesh(name, content, {}.get).area == pytest.approx(22)
    with pytest.raises(BadFileError, match=f"{name}: .*truncated"):
        parse_mesh(name, content[:-40], {}.get)


def test_an_empty_mesh_is_told_apart_from_a_bad_file(tmp_path):
    write_mesh(tmp_path / "empty.ply", Mesh.empty())
    with pytest.raises(NoSurfaceError):
        read_mesh(tmp_path / "empty.ply")
    with pytest.raises(BadFileError, match="point cloud"):
        parse(SQUARE)
    with pytest.raises(BadFileError, match="names a vertex"):
        parse(SQUARE + "f 1 2 7")
