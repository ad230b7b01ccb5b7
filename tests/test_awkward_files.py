"""The files in awkward/, each of which ordinary tools write, against their worked answers."""

import json

import numpy as np
import pytest

import reconbench
from helpers import ROOT, as_trimesh
from reconbench.errors import BadFileError
from reconbench.geometry.any_file import read_any
from reconbench.geometry.blocks import mesh_of_voxels
from reconbench.geometry.image_files import over_white
from reconbench.geometry.mesh_files import read_mesh
from reconbench.geometry.solid import MARGIN, solidify

FOLDER = ROOT / "tests/awkward"
CASES = json.loads((FOLDER / "expected.json").read_bytes())["cases"]


def cases(kind):
    names = [name for name, case in CASES.items() if case["kind"] == kind]
    return pytest.mark.parametrize(
        ("path", "case"), [(FOLDER / n, CASES[n]) for n in names], ids=names
    )


def colour_at(mesh, point):
    import trimesh

    triangles = mesh.vertices[mesh.faces]
    points = np.tile(point, (len(triangles), 1))
    face = np.linalg.norm(
        trimesh.triangles.closest_point(triangles, points) - point, axis=1
    ).argmin()
    if (texture := mesh.paint.texture_of_face[face]) < 0:
        return 255 * mesh.paint.colours[face]
    u, v = trimesh.triangles.points_to_barycentric(triangles, points)[face] @ mesh.paint.uv[face]
    return mesh.paint.textures[texture, int(256 * (1 - v)), int(256 * u)]


@cases("mesh")
def test_a_mesh(path, case):
    facts, mesh = reconbench.inspect(path), read_mesh(path)
    assert facts["kind"] == "mesh"
    assert facts["area"] == pytest.approx(case.get("area_as_listed", case["area"]))
    np.testing.assert_allclose(facts["bounds"], case["bounds"], rtol=0, atol=1e-6)
    assert len(facts["warnings"]) == ("warning_names" in case)
    assert case.get("warning_names", "") in "".join(facts["warnings"])
    for each in case.get("colours", ()):
        assert colour_at(mesh, each["at"]).tolist() == each["rgb"]

    (low, high), solid = mesh.bounds, solidify(mesh.normalised(), 48)
    size, truth = (high - low).max(), as_trimesh(solid.mesh())
    if case["volume"]:  # the truth lies a margin outside the faces
        swollen = case["volume"] + case["area"] * MARGIN * size / 48
        assert truth.volume * size**3 == pytest.approx(swollen, 0.03)
    for key, expected in (("inside_point", True), ("outside_point", False)):
        if key in case:
            assert solid.contains(([case[key]] - (low + high) / 2) / size)[0] == expected


@cases("error")
def test_a_broken_file(path, case):
    with pytest.raises(
        BadFileError, match=f"{path.name}: .*({'|'.join(case['message_has_one_of'])})"
    ):
        reconbench.inspect(path)


@cases("points")
def test_points(path, case):
    facts = reconbench.inspect(path)
    assert facts == {"kind": "points", "bounds": case["bounds"], "count": 98, "warnings": []}
    assert read_any(path).points.mean(axis=0) == pytest.approx(case["centroid"])
    if "as_mesh" in case:
        with pytest.raises(BadFileError, match="point cloud"):
            read_mesh(path)


@cases("voxels")
def test_voxels(path, case):
    facts, voxels = reconbench.inspect(path), read_any(path)
    assert [facts[key] for key in ("count", "bounds", "grid")] == [
        832,
        case["bounds"],
        case["shape"],
    ]
    assert (voxels.span - [[0], [1]]).tolist() == [case["index_min"], case["index_max"]]
    assert voxels.filled[*case["filled_xyz"]] and not voxels.filled[*case["empty_xyz"]]
    assert mesh_of_voxels(voxels.filled).area * (32 * voxels.cell) ** 2 == pytest.approx(
        case["area"]
    )


@cases("image")
def test_an_image(path, case):
    assert reconbench.inspect(path)["size"] == case["size_wh"]
    image = read_any(path)
    for each in case["pixels"]:
        assert over_white(image).getpixel(tuple(each["xy"])) == pytest.approx(
            each["rgb"], abs=case["tolerance"]
        )
    assert np.sum(np.array(image)[..., 3] == 255) == case.get("opaque_pixels", 64 * 48)


def test_a_solid_is_written_in_the_files_own_coordinates(tmp_path, monkeypatch):
    monkeypatch.setattr("reconbench.commands.inspect.TRUTH_RESOLUTION", 64)
    far = FOLDER / "mesh/millimetres_far.obj"
    for name in ("solid.ply", "solid.obj"):
        reconbench.inspect(far, solid=tmp_path / name)
        expected = read_mesh(far).bounds + np.array([[-1], [1]]) * MARGIN * 1200 / 64
        np.testing.assert_allclose(read_mesh(tmp_path / name).bounds, expected, rtol=0, atol=1)
    with pytest.raises(BadFileError, match="round away"):
        reconbench.inspect(far, solid=tmp_path / "solid.stl")
    with pytest.raises(BadFileError, match="replace its own source"):
        reconbench.inspect(tmp_path / "solid.ply", solid=tmp_path / "solid.ply")
