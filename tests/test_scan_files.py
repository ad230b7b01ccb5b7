"""Scanners' and cameras' files: the reported cases, and others of the same formats."""

import json
import shutil
import struct

import laspy
import lzf
import numpy as np
import pytest
import trimesh

import reconbench
from helpers import ROOT
from reconbench.errors import BadFileError
from reconbench.geometry.any_file import read_any

REPORTED = ROOT / "tests/reported"
CASES = json.loads((REPORTED / "expected.json").read_bytes())
PREFIXES = ("table_", "pts_several", "npy_", "binvox_", "ply_zero", "pcd_", "las_", "e57_")
POINTS = np.random.default_rng(0).integers(1, 4000, (40, 3)) / 8


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(PREFIXES)])
def test_reported_file_is_read(name):
    facts = reconbench.inspect(REPORTED / CASES[name]["files"][0])
    for key, expected in CASES[name]["right"].items():
        np.testing.assert_allclose(facts[key], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pts_cut.pts", "200 points, but 120"),
        ("heic_phone.heic", "HEIC"),
        ("heic_named_jpg.jpg", "HEIC"),
    ],
)
def test_reported_file_is_refused_with_cause(name, message):
    with pytest.raises(BadFileError, match=f"{name}: .*{message}"):
        reconbench.inspect(REPORTED / name)


@pytest.mark.parametrize(("name", "count"), [("las_georeferenced.las", 600), ("e57_scan.e57", 500)])
def test_signature_overrides_wrong_suffix(tmp_path, name, count):
    assert reconbench.inspect(shutil.copy(REPORTED / name, tmp_path / "a.ply"))["count"] == count


def make_pcd(encoding):
    """Return an organised PCD file with a vector field before x, a double y, and padding."""
    field_types = [("h", "<u2", 2), ("x", "<f4"), ("y", "<f8"), ("z", "<f4"), ("_", "u1", 3)]
    records = np.ones(len(POINTS), field_types)
    records["x"], records["y"], records["z"] = POINTS.T
    header = (
        "# .PCD v.7\nVERSION .7\nFIELDS h x y z _\nSIZE 2 4 8 4 1\nTYPE U F F F U\n"
        f"COUNT 2 1 1 1 3\nWIDTH 8\nHEIGHT 5\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 40\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        return header + "".join(f"1 1 {x} {y} {z} 1 1 1\n" for x, y, z in POINTS).encode()
    if encoding == "binary":
        return header + records.tobytes()
    columns = b"".join(records[name].tobytes() for name in "hxyz")
    compressed = lzf.compress(columns, 2 * len(columns))
    return header + struct.pack("<II", len(compressed), len(columns)) + compressed


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_is_read(tmp_path, encoding):
    (tmp_path / "a.pcd").write_bytes(make_pcd(encoding))
    assert np.array_equal(read_any(tmp_path / "a.pcd").points, POINTS)


def write_las(path, version="1.2", point_format=3, withheld_count=0):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.array([0.125, 0.025, 0.001]), np.array([4e5, 5e6, 0])
    las = laspy.LasData(header)
    las.x, las.y, las.z = (POINTS + header.offsets).T
    las.withheld = np.arange(len(POINTS)) < withheld_count
    las.write(path)
    return POINTS + header.offsets


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
def test_las_is_read_without_withheld_points(tmp_path, suffix, version, point_format):
    expected = write_las(path := tmp_path / f"a{suffix}", version, point_format, withheld_count=2)
    np.testing.assert_allclose(read_any(path).points, expected[2:], rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", ["ascii", "binary", "binary_compressed", "las", "laz", "e57"])
def test_truncated_scan_is_refused(tmp_path, kind):
    if kind == "e57":
        path = shutil.copy(REPORTED / "e57_scan.e57", tmp_path / "a.e57")
    elif kind in ("las", "laz"):
        write_las(path := tmp_path / f"a.{kind}")
    else:
        (path := tmp_path / "a.pcd").write_bytes(make_pcd(kind))
    path.write_bytes(path.read_bytes()[:-68])
    with pytest.raises(BadFileError, match="truncated"):
        read_any(path)


def test_e57_with_damaged_points_is_refused(tmp_path, capfd):
    content = bytearray((REPORTED / "e57_scan.e57").read_bytes())
    content[2000:2010] = bytes(10)
    (tmp_path / "a.e57").write_bytes(content)
    with pytest.raises(BadFileError, match=r"a\.e57: damaged.*byte 1,024"):
        read_any(tmp_path / "a.e57")
    assert not capfd.readouterr().err


def test_warning_about_ply_cloud_is_reported():
    assert reconbench.inspect(REPORTED / "ply_undeclared_columns.ply")["warnings"]


def read_array(directory, array):
    np.save(directory / "a.npy", array)
    return read_any(directory / "a.npy")


@pytest.mark.parametrize(
    "field_types",
    [
        [("nx", "f4"), ("Z", ">f8"), ("Y", "f4"), ("X", "f4"), ("label", "U3")],
        [("normal", "f4", 3), ("position", "f8", 3)],
    ],
)
def test_structured_array_is_read_by_field_name(tmp_path, field_types):
    records = np.zeros(len(POINTS), field_types)
    for name, values in {"position": POINTS, **dict(zip("XYZ", POINTS.T, strict=True))}.items():
        if name in records.dtype.names:
            records[name] = values
    assert np.array_equal(read_array(tmp_path, records).points, POINTS)


@pytest.mark.parametrize("channel_axis", [0, 2])
def test_organised_array_without_missing_pixels_is_points(tmp_path, channel_axis):
    pixels = np.dstack([*np.mgrid[:12, :16] / 10, np.full((12, 16), 2.0)])
    cloud = read_array(tmp_path, np.moveaxis(pixels, 2, channel_axis))
    assert np.array_equal(cloud.points, pixels.reshape(-1, 3))


def test_batch_of_clouds_is_refused(tmp_path):
    with pytest.raises(BadFileError, match="batch of clouds"):
        read_array(tmp_path, POINTS.reshape(2, 20, 3))


def test_few_zero_returns_are_dropped(tmp_path):
    cloud = read_array(tmp_path, np.r_[np.zeros((2, 3)), POINTS + 1000])
    assert np.array_equal(cloud.points, POINTS + 1000) and "(0, 0, 0)" in cloud.warnings[0]


def test_repeated_vertex_at_origin_is_kept(tmp_path):
    corners = np.repeat(np.argwhere(np.ones((2, 2, 2))), 3, axis=0)
    assert np.array_equal(read_array(tmp_path, corners).points, corners)


def test_binvox_with_unequal_sides_matches_trimesh(tmp_path):
    filled = np.random.default_rng(0).random((3, 7, 5)) < 0.4
    content = trimesh.exchange.binvox.binvox_header(filled.shape, (0, 0, 0), 1).encode()
    runs = np.c_[filled.transpose(0, 2, 1).ravel(), np.ones(filled.size)].astype(np.uint8)
    (tmp_path / "a.binvox").write_bytes(content + runs.tobytes())
    assert np.array_equal(read_any(tmp_path / "a.binvox").filled, filled)
