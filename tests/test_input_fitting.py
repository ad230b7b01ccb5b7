"""The points and voxels that `reconstruct` gives to a model: outliers and uneven density."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from reconbench.data import synthetic
from reconbench.data.fitting import fitted_points, fitted_voxels
from reconbench.geometry.voxel_files import Voxels


@pytest.fixture(scope="module")
def chair():
    """40,000 points, in random order, of a chair whose longest side is 1."""
    entry = next(entry for entry in synthetic.catalogue() if entry.id == "chair-0")
    mesh = synthetic.load(entry).normalised()
    return mesh.sample(40_000, np.random.default_rng(0)).points.astype(float)


def restore_points(fitted):
    return fitted.centre + fitted.size * fitted.array


def measure_coverage_error(points, surface):
    return KDTree(points).query(surface[-5000:])[0].mean()


@pytest.mark.parametrize("count", [300, 3000])
def test_dense_part_does_not_displace_the_rest(chair, count):
    top = chair[chair[:, 1] > 0.35]
    dense = np.resize(top, (200_000, 3)) + np.random.default_rng(1).normal(0, 1e-3, (200_000, 3))
    fitted = fitted_points(np.r_[chair[:count], dense], count, as_is=False)
    expected = measure_coverage_error(chair[:count], chair)
    assert measure_coverage_error(restore_points(fitted), chair) < 1.1 * expected
    assert not fitted.warnings


def test_sampling_of_even_cloud_does_not_favour_noise(chair):
    noisy = chair + np.random.default_rng(1).normal(0, 0.01, chair.shape)
    selected = restore_points(fitted_points(noisy, 3000, as_is=False))
    surface = KDTree(chair)
    assert surface.query(selected)[0].mean() < 1.04 * surface.query(noisy[:10_000])[0].mean()


@pytest.mark.parametrize(
    ("point_count", "outliers"),
    [
        (30, [[50, 0, 0]]),
        (300, [[0, 1.2, 0]]),
        (3000, [[0, 0.7, 0]]),
        (3000, [[1e9, 0, 0], [0, -30, 2], [0, -30, 2.01], [1, 1, 1]]),
        (20_000, 5 + np.random.default_rng(1).normal(0, 0.01, (60, 3))),
    ],
)
def test_stray_points_do_not_change_the_input(chair, point_count, outliers):
    expected = fitted_points(chair[:point_count], 300, as_is=False)
    actual = fitted_points(np.r_[chair[:point_count], outliers], 300, as_is=False)
    assert np.array_equal(actual.array, expected.array) and actual.size == expected.size
    assert f"dropped {len(outliers)} stray points" in actual.warnings[0]


def test_scattered_noise_is_not_taken_for_a_sparse_surface(chair):
    noise = np.random.default_rng(1).uniform(-2, 2, (500, 3))
    fitted = fitted_points(np.r_[chair, noise], 3000, as_is=False)
    assert KDTree(chair).query(restore_points(fitted))[0].max() < 0.15


@pytest.mark.parametrize("seed", [10, 11])
def test_few_scattered_points_do_not_change_the_size(chair, seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, (20, 3))
    assert fitted_points(np.r_[chair[:8000], noise], 3000, as_is=False).size < 1.1


def test_sparse_slab_around_dense_centre_is_kept():
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (10_300, 3))
    points[:, 2] = np.copysign(0.025, points[:, 2])  # the slab's two faces
    points[300:, :2] /= 4
    fitted = fitted_points(points, 3000, as_is=False)
    assert fitted.size == np.ptp(points, axis=0).max() and not fitted.warnings


def test_gaps_in_sparse_part_of_uneven_cloud_are_expected(chair):
    sparse = np.c_[np.linspace(0.6, 1.6, 6).repeat(7), np.tile(np.linspace(0, 1, 7), 6)]
    points = np.r_[chair[:8000], np.c_[sparse, np.zeros(42)]]
    assert not fitted_points(points, 3000, as_is=False).warnings


@pytest.mark.parametrize(
    "part",
    [np.linspace((0, 0.5, 0), (0, 1, 0), 8), np.random.default_rng(1).normal(0.9, 0.01, (20, 3))],
    ids=["thin", "detached"],
)
def test_small_part_is_kept(chair, part):
    points = np.r_[chair[:3000], part]
    fitted = fitted_points(points, 3000, as_is=False)
    assert fitted.size == np.ptp(points, axis=0).max() and not fitted.warnings


def test_stray_cell_does_not_change_the_input():
    filled = np.zeros((64, 64, 64), bool)
    filled[4:20, 4:14, 4:12] = filled[10, 14:36, 8] = True  # a box with a rod one cell wide
    expected = fitted_voxels(Voxels(filled.copy(), np.zeros(3), 1), 32, as_is=False)
    filled[60, 50, 2] = True
    actual = fitted_voxels(Voxels(filled, np.zeros(3), 1), 32, as_is=False)
    assert np.array_equal(actual.array, expected.array) and actual.size == expected.size == 32
    assert "dropped 1 stray cells" in actual.warnings[0]
