"""`reconbench score` on directories, far vertices, other units and hidden surfaces."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import reconbench
from helpers import box, joined, sphere
from reconbench.cli import app
from reconbench.geometry.cameras import turn
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh

SPHERE = sphere(0.5, 2)
SLAB = box((-0.5, -0.1, -0.3), (0.5, 0.1, 0.3))
SPECK = Mesh(np.array([[10, 0, 0], [10.001, 0, 0], [10, 0.001, 0]]), np.array([[0, 1, 2]]))


def run_score(predicted_path, truth_path, sample_count=500):
    arguments = ["score", predicted_path, truth_path, "--json", "--samples", sample_count]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(result.stdout.splitlines()[-1])


def score_meshes(directory, predicted, truth, sample_count=500):
    write_mesh(directory / "predicted.ply", predicted)
    write_mesh(directory / "truth.ply", truth)
    return run_score(directory / "predicted.ply", directory / "truth.ply", sample_count)


def write_spheres(directory, *names):
    for name in names:
        write_mesh(directory / name, SPHERE)


def move_vertex(mesh, axis, coordinate):
    vertices = mesh.vertices.copy()
    vertices[0, axis] = coordinate
    return mesh.with_vertices(vertices)


def test_linked_directories_are_classes(tmp_path):
    write_spheres(tmp_path, "mine/a/x.ply", "mine/b/y.ply", "truth/a/x.ply", "elsewhere/y.ply")
    (tmp_path / "truth/b").symlink_to(tmp_path / "elsewhere")
    scores = run_score(tmp_path / "mine", tmp_path / "truth")
    assert list(scores["per_shape"]) == ["a/x", "b/y"] and not scores["warnings"]


def test_hidden_directories_are_ignored(tmp_path):
    write_spheres(tmp_path, "mine/x.ply", "truth/x.ply", "truth/.ipynb_checkpoints/x.ply")
    scores = run_score(tmp_path / "mine", tmp_path / "truth")
    assert (scores["shapes"], scores["failures"], scores["iou"]) == (1, 0, 1)


@pytest.mark.parametrize("coordinate", [1e18, -1e18])
@pytest.mark.parametrize("axis", range(3))
def test_a_far_vertex_gives_finite_scores(tmp_path, axis, coordinate):
    scores = score_meshes(tmp_path, move_vertex(SPHERE, axis, coordinate), SPHERE)
    # The spike has nearly all the area, and the mean of a cone lies a third of the way up.
    assert scores["cd"] > 0.25e18 and np.isfinite(scores["cd"])
    assert 0.8 < scores["iou"] <= 1


def test_a_far_vertex_of_an_open_mesh_gives_finite_scores(tmp_path):
    sheet = box((-0.5, 0, -0.05), (0.5, 1e-9, 0.05))
    scores = score_meshes(tmp_path, move_vertex(sheet, 0, -1e18), SPHERE)
    assert np.isfinite(scores["cd"]) and scores["iou"] < 0.01


def test_a_vertex_beyond_float32_distances_is_refused_by_name(tmp_path):
    write_mesh(tmp_path / "far.ply", move_vertex(SPHERE, 0, 1e25))
    write_spheres(tmp_path, "truth.ply")
    with pytest.raises(reconbench.UserError, match=r"far\.ply: a coordinate is 1e\+25 times"):
        reconbench.score(tmp_path / "far.ply", tmp_path / "truth.ply")


def test_a_speck_in_the_truth_does_not_set_the_scale(tmp_path):
    expected = score_meshes(tmp_path, sphere(0.4, 2), SPHERE)
    actual = score_meshes(tmp_path, sphere(0.4, 2), joined(SPHERE, SPECK))
    for metric in ("cd", "iou"):
        assert actual[metric] == pytest.approx(expected[metric], 1e-3)


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (SLAB.with_vertices(SLAB.vertices * 1000), "1000 times as large"),
        (SLAB.with_vertices(SLAB.vertices / 100), "0.01 times as large"),
        (SLAB.with_vertices(SLAB.vertices + 0.5), "centre is off by 0.5 times"),
        (SLAB.rotated(turn(0, 90)), "along other axes"),
    ],
)
def test_another_scale_or_frame_gives_a_warning(tmp_path, predicted, expected):
    (warning,) = score_meshes(tmp_path, predicted, SLAB)["warnings"]
    assert "predicted.ply: its scale or frame" in warning and expected in warning


@pytest.mark.parametrize("predicted", [SPHERE, joined(SLAB, SPECK)], ids=["poor", "speck"])
def test_an_ordinary_pair_has_no_warning_and_no_second_score(tmp_path, predicted):
    scores = score_meshes(tmp_path, predicted, SLAB)
    assert not scores["warnings"] and "solid_truth" not in scores


def test_a_truth_with_a_hidden_part_is_also_scored_as_a_solid(tmp_path):
    outer, inner = box((0, 0, 0), (1, 0.1, 0.1)), box((0.1, 0.02, 0.02), (0.9, 0.08, 0.08))
    for name, truth in (("hidden", joined(outer, inner)), ("plain", outer)):
        write_mesh(tmp_path / f"mine/{name}.ply", outer)
        write_mesh(tmp_path / f"truth/{name}.ply", truth)
    scores = run_score(tmp_path / "mine", tmp_path / "truth", 20_000)
    hidden, plain = scores["per_shape"].values()
    recall = outer.area / (outer.area + inner.area)
    assert hidden["fs"] == pytest.approx(2 * recall / (1 + recall), abs=0.01)
    assert hidden["solid_truth"]["hidden_fraction"] == pytest.approx(1 - recall, abs=0.03)
    assert hidden["solid_truth"]["cd"] == plain["solid_truth"]["cd"] == scores["solid_truth"]["cd"]
    assert scores["solid_truth"]["fs"] == pytest.approx(1, abs=1e-3)
    assert "tables use the scores against the solid truth" in scores["warnings"][0]
