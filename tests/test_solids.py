from itertools import product

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from helpers import as_trimesh, box, box_distance, joined, sphere
from reconbench.data.prepare import coarsened
from reconbench.data.synthetic import lathe
from reconbench.geometry.cameras import turn
from reconbench.geometry.inside import contains
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.solid import BAND, MARGIN, solidify

LOW, HIGH = (-0.5, -0.25, -0.125), (0.5, 0.25, 0.375)
BOX = box(LOW, HIGH)
POINTS = np.random.default_rng(0).uniform(-0.6, 0.6, (20_000, 3))


@pytest.mark.parametrize(
    "mesh",
    [
        BOX,
        Mesh(BOX.vertices, BOX.faces[:, ::-1]),
        Mesh(BOX.vertices, np.r_[BOX.faces, BOX.faces[:, ::-1]]),
        joined(BOX, box((-0.2, -0.1, 0), (0.2, 0.1, 0.2))),
        joined(box(LOW, (0.1, 0.25, 0.375)), box((-0.1, -0.25, -0.125), HIGH)),
    ],
    ids=["plain", "inside out", "doubled", "hidden part", "overlapping"],
)
def test_every_way_to_model_a_box_gives_the_box(mesh):
    solid, distance = solidify(mesh, 64), box_distance(POINTS, LOW, HIGH)
    clear = np.abs(distance - MARGIN / 64) > 0.3 / 64
    assert (solid.contains(POINTS) == (distance < MARGIN / 64))[clear].all()
    assert (contains(mesh, POINTS) == (distance < 0))[np.abs(distance) > 1 / 256].all()
    truth = as_trimesh(solid.mesh())
    assert truth.is_watertight and truth.body_count == 1
    assert truth.volume == pytest.approx(np.prod(np.subtract(HIGH, LOW) + 2 * MARGIN / 64), 0.01)


@given(st.integers(0, 10**6))
def test_distances_match_a_slow_search(seed):
    triangle = np.random.default_rng(seed).uniform(-0.5, 0.5, (3, 3))
    solid = solidify(Mesh(triangle, np.array([[0, 1, 2]])), 12)
    nodes = solid.origin + np.argwhere(np.ones(solid.distance.shape)) * solid.cell
    closest = trimesh.triangles.closest_point(np.tile(triangle, (len(nodes), 1, 1)), nodes)
    expected = np.minimum(np.linalg.norm(nodes - closest, axis=1) / solid.cell, BAND) - MARGIN
    np.testing.assert_allclose(solid.distance.ravel() / 100, expected, atol=0.011)


def test_a_slanted_sheet_and_a_wire_survive_in_one_piece():
    for part in (box((-0.4, -0.4, 0), (0.4, 0.4, 1e-9)), box((-0.5, 0, 0), (0.5, 0.002, 0.002))):
        truth = as_trimesh(solidify(part.rotated(turn(25, 35)), 64).mesh())
        assert truth.body_count == 1 and truth.euler_number == 2
        np.testing.assert_allclose(truth.bounds, part.rotated(turn(25, 35)).bounds, atol=1 / 64)


def test_the_truth_of_a_sphere_is_smooth():
    surface = solidify(sphere(0.5), 64).mesh().sample(5000, np.random.default_rng(0))
    radii = np.linalg.norm(surface.points, axis=1)
    np.testing.assert_allclose(radii, 0.5 + MARGIN / 64, atol=0.001)
    assert np.mean(np.sum(surface.normals * surface.points, axis=1) / radii) > 0.998


def test_a_deep_tilted_cup_stays_open():
    cup = lathe([(0, -0.45), (0.15, -0.45), (0.15, 0.45)]).rotated(turn(10, 20))
    axis = np.outer(np.linspace(-0.4, 0.4, 9), (0, 1, 0)) @ turn(10, 20).T
    assert not solidify(cup, 96).contains(axis).any()


def test_a_scan_with_a_hole_stays_solid():
    ball = sphere(0.5)
    scan = Mesh(ball.vertices, ball.faces[ball.vertices[ball.faces[:, 0], 1] < 0.493])
    assert not as_trimesh(scan).is_watertight
    # The sphere with its margin, less the dent under the hole.
    volume = 4 / 3 * np.pi * (0.5 + MARGIN / 96) ** 3
    assert 0.989 * volume < as_trimesh(solidify(scan, 96).mesh()).volume < volume


def test_a_two_part_shape_keeps_both_parts():
    mesh = joined(box((-0.5,) * 3, (0.2,) * 3), box((0.46,) * 3, (0.5,) * 3))
    assert as_trimesh(solidify(mesh, 64).mesh()).body_count == 2


def test_a_grid_aligned_box_gets_exact_labels_and_voxels():
    solid = solidify(BOX, 256)
    for voxels in (solid.voxels(128), coarsened(coarsened(solid.voxels(128)))):
        side = len(voxels)
        axis = (np.arange(side) + 0.5) / side - 0.5
        x, y, z = ((low < axis) & (axis < high) for low, high in zip(LOW, HIGH, strict=True))
        assert (voxels == x[:, None, None] & y[:, None] & z).all()


def test_rays_through_edges_and_vertices_count_once():
    # Every ray here runs through a vertex or along an edge of the subdivided top and bottom.
    cube = as_trimesh(box((-1,) * 3, (1,) * 3)).subdivide().subdivide()
    points = np.array(list(product((-0.5, -0.25, 0, 0.5), (-0.5, 0, 0.25), (-2, 0.1, 2))))
    assert (contains(Mesh(cube.vertices, cube.faces), points) == (points[:, 2] == 0.1)).all()


def test_loose_triangles_of_a_closed_mesh_are_tested_exactly():
    soup = Mesh(BOX.vertices[BOX.faces].reshape(-1, 3), np.arange(36).reshape(-1, 3))
    assert (contains(soup, POINTS) == (box_distance(POINTS, LOW, HIGH) < 0)).all()
