import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from helpers import box, run, sphere
from reconbench.errors import UserError
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.nearest import nearest
from reconbench.scoring.intervals import estimate, paired_difference
from reconbench.scoring.pairs import score as score_paths
from reconbench.scoring.references import retrieved_meshes, true_mesh


def score(tmp_path, predicted, truth, protocol="gin", samples=30_000):
    write_mesh(tmp_path / "a.obj", predicted)
    write_mesh(tmp_path / "b.obj", truth)
    return score_paths(tmp_path / "a.obj", tmp_path / "b.obj", protocol, samples)


@pytest.mark.parametrize(("protocol", "cd"), [("gin", 0.2), ("onet", 1.0), ("ifnet", 0.01)])
def test_concentric_spheres_under_each_convention(tmp_path, protocol, cd):
    scores = score(tmp_path, sphere(0.4), sphere(0.5), protocol)
    assert scores["cd"] == pytest.approx(cd, 0.02)
    assert scores["nc"] > 0.99 and scores["fs"] == 0
    if protocol != "gin":  # whose points crowd around the surface
        assert scores["iou"] == pytest.approx(0.512, 0.02)


def test_a_shape_against_itself_meets_the_sampling_floor(tmp_path):
    scores = score(tmp_path, sphere(7), sphere(7), samples=10_000)
    assert scores["fs"] == pytest.approx(1 - np.exp(-1), abs=0.02)
    assert scores["cd"] == pytest.approx(np.sqrt(np.pi / 10_000), 0.03)
    assert scores["iou"] == 1


def test_meshes_are_scored_in_the_truths_frame_without_alignment(tmp_path):
    truth, shifted = box((100, 0, 0), (140, 40, 40)), box((120, 0, 0), (160, 40, 40))
    assert score(tmp_path, shifted, truth, "ifnet", 1000)["iou"] == pytest.approx(0.5, abs=0.01)


def test_nearest_neighbours_match_scipy():
    points, targets = np.random.default_rng(0).normal(size=(2, 2000, 3)).astype("f4")
    distances, indices = nearest(points, targets)
    np.testing.assert_allclose(distances, cKDTree(targets).query(points)[0], atol=1e-6)
    assert (indices == cKDTree(targets).query(points)[1]).all()


def test_an_empty_or_missing_prediction_worsens_every_score_and_is_counted(tmp_path):
    for name in ("a", "b", "c"):
        write_mesh(tmp_path / "truth" / f"{name}.obj", sphere(0.5, 2))
        write_mesh(tmp_path / "mine" / f"{name}.ply", sphere(0.495, 2))
    results = [score_paths(tmp_path / "mine", tmp_path / "truth", "gin", 3000)]
    write_mesh(tmp_path / "mine" / "b.ply", Mesh.empty())
    results.append(score_paths(tmp_path / "mine", tmp_path / "truth", "gin", 3000))
    (tmp_path / "mine" / "c.ply").unlink()
    results.append(score_paths(tmp_path / "mine", tmp_path / "truth", "gin", 3000))
    assert [each["failures"] for each in results] == [0, 1, 2]
    for metric, sign in (("cd", 1), ("nc", -1), ("fs", -1), ("iou", -1)):
        assert (sign * np.diff([each[metric] for each in results]) > 0).all()
    with pytest.raises(UserError, match="two files or two folders"):
        score_paths(tmp_path / "mine" / "a.ply", tmp_path / "truth", "gin", 3000)


def test_the_score_command(tmp_path):
    write_mesh(tmp_path / "my 'café'.ply", sphere(0.4))
    write_mesh(tmp_path / "truth.stl", sphere(0.5))
    command = ("reconbench", "score", "my 'café'.ply")
    done = run(
        *command, "truth.stl", "--protocol", "onet", "--json", "--samples", 9000, cwd=tmp_path
    )
    assert json.loads(done.stdout)["cd"] == pytest.approx(1, 0.02)
    refused = run(*command, "absent.obj", cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (
        1,
        "reconbench: absent.obj: no such file or folder\n",
    )


@pytest.mark.parametrize("on_white", [True, False])
def test_retrieval_finds_a_training_shape_and_truth_matches_its_samples(store, on_white):
    training = store.split("train")
    for shape, found in zip(
        training, retrieved_meshes(training, training[::-1], on_white), strict=True
    ):
        for mesh in (found, true_mesh(shape, 128)):
            assert nearest(shape.surface().points, mesh.vertices)[0].max() < 0.02


def scores_of(values, groups=None, categories="a", seed=0):
    shapes = np.arange(len(values))
    labels = {
        "shape": shapes,
        "group": shapes if groups is None else groups,
        "category": categories,
    }
    return pd.DataFrame({**labels, "seed": seed, "cd": values})


def test_intervals_match_the_standard_error_and_duplicates_do_not_narrow_them():
    values = np.random.default_rng(0).normal(size=200)
    mean, low, high = estimate(scores_of(values), "cd")
    assert mean == pytest.approx(values.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / 200**0.5, 0.08)
    copied = estimate(scores_of(values.repeat(5), np.arange(200).repeat(5)), "cd")
    assert copied == pytest.approx((mean, low, high))


def test_intervals_cover_the_spread_of_seeds():
    runs = pd.concat(scores_of(np.full(50, float(seed)), seed=seed) for seed in range(3))
    margin = 4.302653 / 3**0.5  # Student's t for three values with a standard deviation of 1
    assert estimate(runs, "cd") == pytest.approx((1, 0, 1 + margin))
    assert paired_difference(runs, runs, "cd") == (0, 0, 0)


def test_a_paired_difference_cancels_what_the_rows_share():
    values = np.random.default_rng(0).normal(size=50)
    shuffled = scores_of(values).sample(frac=1, random_state=0)
    assert paired_difference(scores_of(values + 0.01), shuffled, "cd") == pytest.approx([0.01] * 3)


def test_a_mean_over_classes_weighs_them_alike():
    scores = scores_of([1.0, 1, 1, 5], categories=list("aaab"))
    assert (estimate(scores, "cd").mean, estimate(scores, "cd", "classes").mean) == (2, 3)
