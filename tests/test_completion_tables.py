"""The voxel and point experiments at `smoke`, with their jobs run in this process for speed."""

from pathlib import Path

import pandas as pd
import pytest

from helpers import ROOT, run, run_in_process
from reconbench.data import synthetic
from reconbench.errors import BadFileError
from reconbench.planning.config import read_settings
from reconbench.planning.jobs import OUTPUTS
from reconbench.planning.plan import Plan

ABLATIONS = ["curriculum-no-staged-inputs", "curriculum-no-staged-losses"]
CONFIG = {"preset": "smoke", "prepare": {"views": 1}, "budget": 0.5}
CONFIG |= {"methods": ["ifnet-published", "ifnet", "curriculum", *ABLATIONS, "input"]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, entries = tmp_path_factory.mktemp("completion"), synthetic.catalogue()
    fewer = [entry for entry in entries if entry.category in ("table", "sofa")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic, "catalogue", lambda *_: fewer)
        return run_in_process(folder, CONFIG)


@pytest.mark.parametrize(("name", "sizes"), [("voxels", (32, 128)), ("points", (300, 3000))])
def test_a_table_has_each_method_at_each_size(results, name, sizes):
    table = pd.read_csv(results / f"{name}.csv")
    scores = [f"{role}_{metric}" for role in ("seen", "novel") for metric in ("iou", "cd", "nc")]
    assert table.columns[:8].tolist() == ["method", "input_size", *scores]
    rows = [[method, size] for size in sizes for method in ("ifnet", "curriculum", "input")]
    assert table[["method", "input_size"]].to_numpy().tolist() == rows
    is_cloud = (table["method"] == "input") & (name == "points")
    for column in scores:
        assert table[column].isna().equals(is_cloud & (not column.endswith("cd")))
    # Even 20 steps learn something, unless the mesh and the truth are in different frames.
    larger = table[~is_cloud & (table["input_size"] == sizes[1])]
    assert (larger["novel_iou"] > 0.35).all() and not table["failures"].any()

    classes = pd.read_csv(results / f"scores/{name}_classes.csv")
    novel = classes[classes["role"] == "novel"]
    assert novel["cd"].tolist() == pytest.approx(table["novel_cd"].tolist(), 1e-4)
    assert "Protocol onet" in (results / f"{name}.md").read_text()
    for size in sizes:
        assert (results / f"models/{name}{size}/curriculum.safetensors").is_file()


def test_a_caption_admits_a_truth_that_is_no_finer_than_the_input(results):
    caption = (results / "voxels.md").read_text()
    assert "no finer than 128³" in caption and "no finer than 32³" not in caption


def test_the_convergence_table_follows_from_its_curves(results):
    table = pd.read_csv(results / "convergence.csv", index_col="method")
    curves = pd.read_csv(results / "scores/convergence_curves.csv").groupby("method", sort=False)
    assert table.index.tolist() == CONFIG["methods"][:-1]
    assert table["best_iou"].tolist() == pytest.approx(curves["iou"].max().tolist())
    assert table["target_iou"].tolist() == pytest.approx(
        [table["best_iou"].iloc[0] - 0.01] * 5, abs=1e-5
    )
    assert (curves["seconds"].diff().dropna() > 0).all() and (table["steps"] == 20).all()
    assert "20 steps of 4 × 256 points. That is early" in (results / "convergence.md").read_text()


def test_faults_lower_the_iou_and_the_claims_compare_the_right_rows(results):
    table = pd.read_csv(results / "robustness.csv").query("input_size == 3000")
    ious = table.pivot_table("novel_iou", ["fault", "amount"], "method")
    assert (ious.loc["missing", 0.5] < ious.loc["none", 0]).all()
    claims = pd.read_csv(results / "claims.csv", index_col="claim")
    noisy = ious.loc["noise"].mean()
    (effect,) = claims.filter(like="noise", axis=0)["effect"]
    assert effect == pytest.approx(noisy["curriculum"] - noisy["ifnet"], abs=1e-5)
    voxels = pd.read_csv(results / "voxels.csv", index_col=["input_size", "method"])["seen_iou"]
    effect = claims.loc["curriculum beats ifnet at voxels128 on seen classes", "effect"]
    assert effect == pytest.approx(voxels[128, "curriculum"] - voxels[128, "ifnet"], abs=1e-5)
    assert claims["threshold"].value_counts().to_dict() == {0: 2 + 8 + 3, 1: 2, 10: 1}


def test_every_job_is_in_the_costs(results):
    costs = pd.read_csv(results / "costs.csv")
    others = [
        each for each in results.parent.glob("work/*/*/job.json") if "costs" not in each.parts
    ]
    assert len(costs) == len(others) and (costs["peak_memory_mb"] > 0).all()


def test_a_model_is_pinned_only_to_its_own_task(results):
    pinned = {"points3000/ifnet": results / "models/points300/ifnet.safetensors"}
    with pytest.raises(BadFileError, match="not trained as points3000/ifnet"):
        Plan(read_settings(CONFIG | {"pinned": pinned}, Path()))


def test_every_job_of_every_target_has_a_rule(tmp_path):
    options = [
        "all",
        "results/export/image.csv",
        "--dry-run",
        "--directory",
        tmp_path,
        "--config",
        "preset=smoke",
    ]
    done = run("snakemake", *options, cwd=ROOT)
    assert done.returncode == 0, done.stdout
    for job in Plan(read_settings({"preset": "smoke"}, ROOT)).jobs.values():
        assert job.stage == "export" or f"output: {job.output}" in done.stdout
    rules = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    assert all(f'bench.output("{stage}")' in rules for stage in OUTPUTS)
