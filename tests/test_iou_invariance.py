"""What a mesh encloses depends on its surface alone, not on how the file describes it."""

import json

import numpy as np
import pytest
import trimesh

import reconbench
from helpers import ROOT, as_trimesh, box, box_distance, joined, of_trimesh, sphere
from reconbench.geometry.cameras import turn
from reconbench.geometry.inside import contains
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh

REPORTED = ROOT / "tests/reported"
REPORTED_CASES = {
    name: case
    for name, case in json.loads((REPORTED / "expected.json").read_text()).items()
    if name.startswith("iou_")
}
# A thin top, and two thin legs that reach into it.
PARTS = [
    ((-0.3, 0.1, -0.1), (0.3, 0.112, 0.1)),
    ((-0.28, -0.1, -0.02), (-0.26, 0.11, 0.0)),
    ((0.25, -0.1, 0.03), (0.27, 0.11, 0.05)),
]
ROTATION = turn(20, 10)
TABLE = joined(*(box(*part) for part in PARTS))
POINTS = np.random.default_rng(0).uniform((-0.32, -0.12, -0.12), (0.32, 0.13, 0.12), (30_000, 3))
IS_IN_TABLE = np.min([box_distance(POINTS, *part) for part in PARTS], axis=0) < 0


def unweld(mesh, jitter=0.0):
    vertices = mesh.vertices[mesh.faces].reshape(-1, 3)
    vertices = vertices + np.random.default_rng(0).normal(0, jitter, vertices.shape)
    return Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def reverse(mesh, selection=slice(None)):
    faces = mesh.faces.copy()
    faces[selection] = faces[selection, ::-1]
    return Mesh(mesh.vertices, faces)


def subdivide(mesh, face_indices=None):
    return of_trimesh(as_trimesh(mesh).subdivide(face_indices))


def make_speck(x, size=0.001):
    return Mesh(np.array([[x, 0, 0], [x + size, 0, 0], [x, size, 0.0]]), np.array([[0, 1, 2]]))


def cut_hole(mesh):
    fine = subdivide(subdivide(mesh))
    return Mesh(fine.vertices, fine.faces[1:])


def add_t_junctions(mesh):
    return subdivide(mesh, np.arange(0, len(mesh.faces), 5))


def score_iou(directory, predicted, truth):
    write_mesh(directory / "predicted.ply", predicted)
    write_mesh(directory / "truth.ply", truth)
    return reconbench.score(directory / "predicted.ply", directory / "truth.ply", samples=500)[
        "iou"
    ]


EXACT_VARIANTS = {
    "inside out": reverse(TABLE),
    "one part mirrored": reverse(TABLE, slice(12, 24)),
    "random winding": reverse(TABLE, np.random.default_rng(0).random(36) < 0.5),
    "unwelded": unweld(TABLE),
    "unwelded with rounding errors": unweld(TABLE, 3e-8),
    "doubled": joined(TABLE, TABLE),
    "doubled and reversed": joined(TABLE, reverse(TABLE)),
    "doubled, reversed and subdivided": joined(TABLE, reverse(subdivide(TABLE))),
    "T-junctions": subdivide(subdivide(TABLE, np.arange(0, 36, 3)), np.arange(30, 70, 4)),
    "a small hole": cut_hole(TABLE),
    "a far speck": joined(TABLE, make_speck(10)),
    "a speck on each side": joined(TABLE, make_speck(-1.5), make_speck(1e6)),
}
GRID_VARIANTS = {
    "cracks": unweld(TABLE, 1e-5),
    "cracks and a far speck": joined(unweld(TABLE, 1e-5), make_speck(10)),
}


@pytest.mark.parametrize("name", EXACT_VARIANTS)
def test_a_repairable_mesh_encloses_exactly_its_volume(name):
    is_inside = contains(EXACT_VARIANTS[name].rotated(ROTATION), POINTS @ ROTATION.T)
    np.testing.assert_array_equal(is_inside, IS_IN_TABLE)


@pytest.mark.parametrize("name", GRID_VARIANTS)
def test_an_open_mesh_is_not_thickened(name):
    is_inside = contains(GRID_VARIANTS[name].rotated(ROTATION), POINTS @ ROTATION.T)
    assert np.sum(is_inside != IS_IN_TABLE) <= 0.005 * IS_IN_TABLE.sum()


@pytest.mark.parametrize("name", REPORTED_CASES)
def test_reported_pairs_have_iou_one(name):
    paths = [REPORTED / file_name for file_name in REPORTED_CASES[name]["files"]]
    assert reconbench.score(*paths, samples=2000)["iou"] == 1
    assert reconbench.score(*paths[::-1], samples=2000)["iou"] == 1


@pytest.mark.parametrize("shared_extent", [(0.0, 0.1), (0.1, 0.2)], ids=["face", "edge"])
def test_parts_that_touch_enclose_their_union(shared_extent):
    parts = [
        ((-0.1, 0, 0), (0, 0.1, 0.1)),
        ((0, shared_extent[0], 0), (0.1, shared_extent[1], 0.1)),
    ]
    expected = np.min([box_distance(POINTS, *part) for part in parts], axis=0) < 0
    actual = contains(joined(*(box(*part) for part in parts)), POINTS)
    np.testing.assert_array_equal(actual, expected)


def test_a_mirrored_bar_between_two_parts_is_no_cavity():
    parts = [((-0.3,) + (-0.1,) * 2, (-0.2, 0.1, 0.1)), ((0.2, -0.1, -0.1), (0.3, 0.1, 0.1))]
    parts.append(((-0.25, -0.03, -0.03), (0.25, 0.03, 0.03)))
    mesh = reverse(joined(*(box(*part) for part in parts)), slice(24, 36))
    expected = np.min([box_distance(POINTS, *part) for part in parts], axis=0) < 0
    np.testing.assert_array_equal(contains(mesh, POINTS), expected)


@pytest.mark.parametrize("transform", [subdivide, reverse, unweld, cut_hole, add_t_junctions])
def test_a_sealed_cavity_stays_empty(transform):
    outer, inner = ((-0.1,) * 3, (0.1,) * 3), ((-0.05,) * 3, (0.08,) * 3)
    mesh = transform(joined(box(*outer), reverse(box(*inner))))
    expected = (box_distance(POINTS, *outer) < 0) & (box_distance(POINTS, *inner) > 0)
    np.testing.assert_array_equal(contains(mesh, POINTS), expected)


def test_open_faces_and_a_closed_lid_enclose_a_space_together():
    low, high = (-0.05, -0.1, -0.05), (0.05, 0, 0.05)
    walls = box(low, high)
    walls = Mesh(walls.vertices, walls.faces[walls.vertices[walls.faces, 1].min(axis=1) < 0])
    lid = ((-0.06, 0, -0.06), (0.06, 0.02, 0.06))
    expected = np.minimum(box_distance(POINTS, low, high), box_distance(POINTS, *lid)) < 0
    assert np.sum(contains(joined(walls, box(*lid)), POINTS) != expected) <= 0.005 * expected.sum()


def test_a_sheet_keeps_a_margin_on_both_sides():
    sheet = box((-0.3, 0, -0.1), (0.3, 1e-9, 0.1))
    points = POINTS * (0.8, 0.05, 0.7)
    is_inside = contains(sheet.rotated(ROTATION), points @ ROTATION.T)
    heights = np.abs(points[:, 1]) * 256
    assert is_inside[heights < 0.7].all() and not is_inside[heights > 0.75].any()


@pytest.mark.parametrize(
    "mesh",
    [
        joined(sphere(0.5, 2), reverse(sphere(0.5, 2))),
        make_speck(0, size=1),
        of_trimesh(trimesh.creation.cylinder(1e-5, 1, sections=6)),
        box((0, 0, 0), (1, 1e-9, 1e-9)),
        joined(sphere(0.5, 2), make_speck(1e4)),
        TABLE.with_vertices(np.r_[[[1e18, 0, 0]], TABLE.vertices[1:]]),
    ],
    ids=["doubled", "one triangle", "a wire", "a line", "a far speck", "a far vertex"],
)
def test_a_mesh_has_iou_one_with_itself(tmp_path, mesh):
    assert score_iou(tmp_path, mesh, mesh) == 1


def test_thin_shapes_that_are_apart_have_iou_zero(tmp_path):
    wire = box((0, 0, 0), (1, 1e-5, 1e-5))
    assert score_iou(tmp_path, wire.with_vertices(wire.vertices + 0.1), wire) == 0
