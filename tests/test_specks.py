"""A stray speck does not set a shape's scale."""

import numpy as np
import pytest

from dataset_helpers import make_shape, plan_data, prepare_dataset, write_flat_dataset
from helpers import box, joined, sphere
from reconbench.data.store import Store
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.specks import remove_specks

BALL = sphere(0.5, 2)


def make_triangle(position, size=0.001):
    return Mesh(np.add(position, size * np.eye(3)), np.array([(0, 1, 2)]))


@pytest.mark.parametrize(
    "specks",
    [
        pytest.param([make_triangle((100, 0, 0))], id="far"),
        pytest.param([make_triangle((0, -0.8, 0))], id="near"),
        pytest.param([make_triangle((x, x, -x)) for x in range(-9, 9, 2)], id="scattered"),
        pytest.param([box((20, 0, 0), (20.1, 0.1, 0.1))], id="small part"),
        pytest.param([Mesh(np.outer((0, 1, 50), (1.0, 0, 0)), np.array([(0, 1, 2)]))], id="line"),
    ],
)
def test_specks_are_removed(specks):
    cleaned = remove_specks(joined(BALL, *specks))
    np.testing.assert_array_equal(cleaned.vertices[cleaned.faces], BALL.vertices[BALL.faces])
    assert "stray faces" in cleaned.warnings[0]


@pytest.mark.parametrize(
    "part",
    [
        pytest.param(box((0, 0.5, 0), (1e-4, 2, 1e-4)), id="antenna"),
        pytest.param(box((1, 0, 0), (1.1, 0.1, 0.1)), id="detached part"),
        pytest.param(make_triangle((0.55, 0, 0)), id="detail beside the surface"),
    ],
)
def test_real_parts_are_kept(part):
    mesh = joined(BALL, part)
    assert remove_specks(mesh) is mesh


def test_prepared_shape_has_its_own_scale_or_is_skipped(tmp_path, monkeypatch):
    dataset_path = write_flat_dataset(tmp_path / "meshes")
    write_mesh(dataset_path / "s0.obj", joined(make_shape(0), make_triangle((100, 0, 0))))
    write_mesh(dataset_path / "s1.obj", joined(BALL, box((100, 0, 0), (101, 1, 1))))
    shapes, skipped = prepare_dataset(tmp_path, data := plan_data(dataset_path))
    monkeypatch.chdir(tmp_path)
    (shape,) = Store.open(data.index.output).named(["s0"])
    np.testing.assert_allclose(shape.read("source_bounds"), make_shape(0).bounds)
    assert "stray faces" in shapes.loc["s0", "warnings"]
    assert "cover 2.0% of its longest side" in skipped.loc["s1", "cause"]
