"""The kinds of fault that the awkward files stand for, in every format that can have them."""

import json
import struct
import zlib

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from helpers import ROOT, as_trimesh, box
from reconbench.errors import BadFileError
from reconbench.geometry.any_file import read_any
from reconbench.geometry.cameras import UPRIGHT
from reconbench.geometry.mesh_files import parse_mesh, read_mesh
from reconbench.geometry.point_tables import parse_points
from reconbench.geometry.voxel_files import Voxels

AWKWARD = ROOT / "tests/awkward"
U = [(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)]  # of area 5
POINTS = np.array([[0.5, -1.25, 3], [1000.5, 2, -0.001], [4, 5, 6.75]])


def ply(layout, polygons):
    """With a colour after each face's corners, and an element that nobody reads."""
    header = f"ply\r\nformat {layout} 1.0\r\ncomment end_header é\r\nelement vertex 8\r\n"
    header += "".join(f"property double {axis}\r\n" for axis in "yxz")
    header += f"element face {len(polygons)}\r\nproperty list uint8 uint16 vertex_index\r\n"
    header += "".join(f"property uchar {name}\r\n" for name in ("red", "green", "blue"))
    header += "element edge 1\r\nproperty int a\r\nend_header\n"
    records = [("3d", (y, x, 0)) for x, y in U]
    records += [(f"B{len(each)}H3B", (len(each), *each, 255, 0, 51)) for each in polygons] + [
        ("i", (7,))
    ]
    if layout == "ascii":
        return (header + "\r\n".join(" ".join(map(str, values)) for _, values in records)).encode()
    order = "<" if "little" in layout else ">"
    return header.encode() + b"".join(
        struct.pack(order + kinds, *values) for kinds, values in records
    )


def off(polygons):
    lines = ["\ufeffOFF # é", f"8 {len(polygons)} 0", *(f"{x} {y} 0" for x, y in U), ""]
    lines += [f"{len(each)}  {' '.join(map(str, each))} 255 0 51" for each in polygons]
    return "\r\n".join(lines).encode()


@pytest.mark.parametrize("layout", ["ascii", "binary_little_endian", "binary_big_endian", "off"])
@pytest.mark.parametrize(
    ("polygons", "area"), [([range(8)], 5), ([[0, 1, 2], range(8), [0, 1, 2, 7]], 14)]
)
def test_concave_and_mixed_polygons_keep_their_area_and_colour(layout, polygons, area):
    name, content = (
        ("a.off", off(polygons)) if layout == "off" else ("a.ply", ply(layout, polygons))
    )
    mesh = parse_mesh(name, content, {}.get)
    assert mesh.area == pytest.approx(area) and mesh.bounds[1].tolist() == [3, 2, 0]
    np.testing.assert_allclose(mesh.paint.colours, [[1, 0, 0.2]] * len(mesh.faces), atol=1e-6)
    with pytest.raises(BadFileError, match="truncated"):
        parse_mesh(name, content[:-17], {}.get)


def test_a_gltf_finds_its_buffers_and_its_texture(tmp_path):
    shape, picture = as_trimesh(box((0, 0, 0), (1, 2, 3))), Image.new("RGB", (2, 2), (10, 200, 30))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=picture)
    shape.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), material)
    for name, content in shape.scene().export(file_type="gltf").items():
        (tmp_path / name.replace("_", " é")).write_bytes(
            content.replace(b"gltf_buffer_", b"gltf%20%C3%A9buffer%20%C3%A9")
        )
    mesh = read_mesh(tmp_path / "model.gltf")
    assert mesh.area == pytest.approx(22) and mesh.paint.textures[0, 0, 0].tolist() == [10, 200, 30]
    next(tmp_path.glob("*.bin")).unlink()
    with pytest.raises(BadFileError, match=r"\.bin is missing"):
        read_mesh(tmp_path / "model.gltf")


def test_materials_cannot_reach_outside_their_data_set(tmp_path):
    (folder := tmp_path / "data/chair").mkdir(parents=True)
    Image.new("RGB", (2, 2)).save(tmp_path / "private.png")
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    (folder / "a.obj").write_text(
        "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1"
    )
    for name in ("../../private.png", tmp_path / "private.png", "link.png"):
        (folder / "a.mtl").write_text(f"newmtl m\nmap_Kd {name}")
        assert len(read_mesh(folder / "a.obj", tmp_path).paint.textures) == 1
        for root in (tmp_path / "data", None):
            assert len(read_mesh(folder / "a.obj", root).paint.textures) == 0


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{} {} {}"),
        ("", "  {}   {} {} 255 0 0  "),
        ("3\n", "{} {} {} -1000"),
        ("\ufeffx,y,z\r\n", "{},{},{}\r\n,,"),
        ("My scan; 2026\n\n//X;Y;Z;Intensity\n", "{};{};{};9;"),
        ("Z;Y;X\nmm;mm;mm\n", "{2};{1};{0}"),
        ("# z y x\n", "{2} {1} {0}  # a remark"),
        (",x,y,z\n", "7,{},{},{}"),
        ("label,nx,X (mm),Y (mm),Z (mm)\n", '"a, b",0,"{}","{}","{}"'),
        ("id\tx\ty\tz\n", "p 1\t{}\t{}\t{}"),
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_every_spelling_of_a_table_gives_the_same_points(head, line, mark):
    if mark == "," and "},{" in line:
        line = line.replace("{}", '"{}"')
    rows = [line.format(*(f"{x:g}".replace(".", mark) for x in point)) for point in POINTS]
    assert np.array_equal(parse_points((head + "\n".join(rows)).encode()).points, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5;2;3\n1.234,5;2;3", "both commas and points"),
        ("x,y,z\n1,5,2,5,3,5", "decimal marks commas too"),
        ("1 2 3\n4 5", "point 2 lacks a coordinate"),
        ("1,2,3\n4,,6,7", "point 2 lacks a coordinate"),
        ("1 2 3\n4 five 6", "'five'"),
        ("".join(f"{n} 0.5 1 2\n" for n in range(5)), "first column counts the lines"),
        ("1 2\n3 4", "no line has three numbers"),
        ("x,y,z\n9,,\n1,2,3", "point 1 lacks a coordinate"),
        ("8 8 n/a\n1 2 3", "'n/a'"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        parse_points(text.encode())


def test_an_array_is_points_or_voxels_by_its_shape(tmp_path):
    def read(array):
        np.save(tmp_path / "a.npy", array)
        return read_any(tmp_path / "a.npy")

    points, grid = np.random.default_rng(0).random((20, 3)), np.zeros((8, 8, 8), bool)
    grid[1, 4, 6] = True
    for array in (points, points.T, points[None], np.asfortranarray(np.c_[points, points])):
        assert np.array_equal(read(array).points, points)
    for array in (grid, 255 * grid.astype(">u2"), grid[None].astype(float), np.packbits(grid)):
        assert read(array).bounds.tolist() == [[1, 4, 6], [2, 5, 7]]
    assert "dropped 1 points" in read(np.r_[points, [[np.nan] * 3]]).warnings[0]
    for array, message in (
        (grid - 0.5, "distances or"),
        ({"a": 1}, "never loaded"),
        (0 * grid, "no cell"),
    ):
        with pytest.raises(BadFileError, match=message):
            read(array)


@pytest.mark.parametrize("up", UPRIGHT)
def test_turned_voxels_are_where_turned_points_are(up):
    filled = np.zeros((3, 5, 8), bool)
    filled[0, 1, 6] = True
    voxels = Voxels(filled, np.array([10.0, 20, 30]), 2)
    assert UPRIGHT[up] @ (
        np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    ) == pytest.approx([0, 1, 0])
    assert voxels.turned(UPRIGHT[up]).bounds.mean(axis=0) == pytest.approx(
        UPRIGHT[up] @ (11, 23, 43)
    )


def huge_png():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"")


HUGE = {
    "a.ply": b"ply\nformat ascii 1.0\nelement vertex 9999999999\nproperty float x\nend_header\n1",
    "a.off": b"OFF\n9999999999 1 0\n",
    "a.stl": bytes(80) + b"\xff" * 4,
    "a.binvox": b"#binvox 1\ndim 9999 9999 9999\ndata\n\1\1",
    "a.npy": b"\x93NUMPY\1\0\x46\0"
    + b"{'descr': '<f8', 'fortran_order': False, 'shape': (9999999999, 3)}".ljust(70),
    "a.gltf": json.dumps({"accessors": [{"count": 10**10}]}).encode(),
    "a.png": huge_png(),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_small_file_that_declares_a_huge_count_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(HUGE[name])
    with pytest.raises(BadFileError, match=f"{name}: .*(limit|truncated)"):
        read_any(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "mesh/mixed_tri_quad.ply",
        "mesh/nan_vertex.ply",
        "mesh/comments_colours.off",
        "mesh/concave_polygons.obj",
        "mesh/inverted_normals.stl",
        "mesh/instanced.glb",
        "points/semicolon_decimal_comma.csv",
        "points/header_row.xyz",
        "voxels/three_arms.binvox",
        "images/palette.png",
    ],
)
def test_a_damaged_file_is_read_or_refused_by_name_and_never_crashes(tmp_path, name):
    whole, path, refusals = (AWKWARD / name).read_bytes(), tmp_path / name.partition("/")[2], []
    pieces = st.binary(max_size=3) | st.sampled_from(
        [b"-", b"9999", b"\n", b" nan ", b"1e99", b'"', b"0"]
    )

    @settings(max_examples=60)
    @given(st.integers(0, len(whole)), pieces, st.sampled_from([0, 1, 2, 9, len(whole)]))
    def read(at, inserted, removed):
        path.write_bytes(whole[:at] + inserted + whole[at + removed :])
        try:
            read_any(path)
        except BadFileError as error:
            refusals.append(str(error))

    read()
    assert refusals and all(each.startswith(f"{path}: ") for each in refusals)
