import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import as_trimesh, box_distance
from reconbench.data.tasks import Task
from reconbench.errors import UserError
from reconbench.geometry.extraction import Region, extract_surface
from reconbench.methods.base import Method
from reconbench.training.inference import field_of, mesh_at

BALL = Region(0.9)


def chair(points):
    """Its legs are thinner than a coarse cell, and its field gives no hint of them from afar."""
    parts = [box_distance(points, (-0.4, 0.2, -0.4), (0.4, 0.35, 0.4))]
    parts += [box_distance(points, (x, -0.6, 0.3), (x + 0.03, 0.25, 0.33)) for x in (-0.37, 0.31)]
    return -np.min(parts, axis=0).clip(-0.02, 0.02)


def test_a_sphere_is_closed_and_faces_outwards_after_few_queries():
    asked = []

    def field(points):
        asked.append(len(points))
        return 0.5 - np.linalg.norm(points, axis=1)

    mesh = as_trimesh(extract_surface(field, BALL, 128, 32))
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(np.pi / 6, 1e-3)
    assert sum(asked) < 0.07 * 129**3


def test_thin_legs_come_out_as_on_a_dense_grid():
    sparse, dense = (extract_surface(chair, BALL, 128, coarse) for coarse in (16, 128))
    assert sparse.bounds[0, 1] == pytest.approx(-0.6, abs=0.01)
    np.testing.assert_array_equal(sparse.faces, dense.faces)
    np.testing.assert_allclose(sparse.vertices, dense.vertices, atol=1e-6)


@given(st.integers(0, 10**6))
def test_random_blobs_come_out_as_on_a_dense_grid(seed):
    random = np.random.default_rng(seed)
    centres, radii = random.uniform(-0.35, 0.35, (4, 3)), random.uniform(0.04, 0.25, 4)

    def field(points):
        return (radii - np.linalg.norm(points[:, None] - centres, axis=2)).max(axis=1)

    sparse, dense = (extract_surface(field, BALL, 32, coarse) for coarse in (16, 32))
    assert sparse.area == pytest.approx(dense.area)


def test_a_field_that_is_all_outside_is_empty_and_all_inside_is_closed():
    assert len(extract_surface(lambda p: -np.ones(len(p)), BALL, 32, 16).faces) == 0
    assert as_trimesh(extract_surface(lambda p: np.ones(len(p)), BALL, 32, 16)).is_watertight


def test_a_field_below_its_level_is_meshed_around_its_peak_and_a_flat_one_is_empty():
    def peak(points):
        return -np.linalg.norm(points - (0.3, -0.2, 0.1), axis=1)

    mesh = mesh_at(peak, 1, 128, 32)
    np.testing.assert_allclose(mesh.bounds.mean(axis=0), (0.3, -0.2, 0.1), atol=0.005)
    assert as_trimesh(mesh).volume == pytest.approx(0.0015, 0.3) and mesh.warnings
    assert not mesh_at(peak, -0.2, 64, 32).warnings
    for value in (0, np.nan):
        assert len(mesh_at(lambda p, v=value: np.full(len(p), v), 1, 32, 16).faces) == 0


def test_a_field_is_asked_in_parts_and_one_of_the_wrong_shape_is_refused():
    model, points = Method(None, None), np.random.default_rng(0).random((9000, 3), np.float32)
    model.weight = torch.nn.Parameter(torch.ones(1))
    model.field = lambda _: lambda at: at[..., 1]
    np.testing.assert_array_equal(field_of(model, {})(points), points[:, 1])
    model.field = lambda _: lambda at: at[..., 1:2]
    with pytest.raises(UserError, match=r"into values \[B, N\]"):
        field_of(model, {})(points)


def test_the_unit_cube_is_meshed_to_its_corners_with_nodes_at_the_centres_of_its_cells():
    asked, low, high = [], (-0.505, -0.505, -0.2), (0.505, 0.505, 0.505)

    def field(points):
        asked.append(points)
        return -box_distance(points, low, high)

    mesh = mesh_at(field, 0, 64, 32, Task.VOXELS32)
    np.testing.assert_allclose(mesh.bounds, [low, high], atol=1e-5)
    assert as_trimesh(mesh).volume == pytest.approx(1.01**2 * 0.705, 3e-3)
    np.testing.assert_allclose(np.concatenate(asked) * 64 % 1, 0.5, atol=1e-4)
