"""What reruns after a change: exactly the jobs whose keys differ."""

import shutil
from collections import Counter

import pytest
from PIL import Image

from helpers import ROOT, run
from reconbench.planning import code
from reconbench.planning.config import read_settings
from reconbench.planning.jobs import with_ancestors
from reconbench.planning.plan import Plan


def plan_of(**config):
    return Plan(read_settings({"preset": "smoke"} | config, ROOT))


def new_jobs(before, after):
    return [job for folder, job in after.jobs.items() if folder not in before.jobs]


def trained(jobs):
    return {job.arguments["method"] for job in jobs if job.stage == "train"}


@pytest.fixture
def jobs_after_edit(tmp_path, monkeypatch):
    def forget():
        for cached in (code.modules, code.read_module, code.code_digest):
            cached.cache_clear()

    def edit(name, old, new):
        before = plan_of()
        shutil.copytree(
            code.ROOT / "reconbench", tmp_path / "reconbench", ignore=lambda *_: ["__pycache__"]
        )
        path = tmp_path / "reconbench" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        monkeypatch.setattr(code, "ROOT", tmp_path)
        forget()
        return new_jobs(before, plan_of())

    yield edit
    forget()


def test_comments_and_docstrings_rerun_nothing(jobs_after_edit):
    assert jobs_after_edit("methods/gin.py", '"""Any-Shot', '# A remark.\n\n"""The Any-Shot') == []


def test_editing_a_metric_reruns_scoring_and_nothing_before_it(jobs_after_edit):
    jobs = jobs_after_edit("scoring/metrics.py", "math.sqrt(3)", "2.0")
    assert {job.stage for job in jobs} == {
        "score",
        "score_input",
        "aggregate",
        "few_shot",
        "claims",
        "costs",
    }


def test_editing_one_method_retrains_it_alone(jobs_after_edit):
    assert trained(jobs_after_edit("methods/onet.py", '"shape"', '"field"')) == {"onet"}


def test_editing_a_layer_retrains_the_methods_that_use_it(jobs_after_edit):
    assert trained(jobs_after_edit("layers/voxels.py", "/ 0.6", "/ 0.7")) == {"genre", "marrnet"}


def test_editing_the_mesher_of_predictions_keeps_the_trained_methods(jobs_after_edit):
    jobs = jobs_after_edit("geometry/extraction.py", "3 * high", "4 * high")
    assert "extract" in {job.stage for job in jobs}
    assert trained(jobs) == {"gin-few-shot"}  # which takes over the level that meshing chose


def test_a_job_refuses_to_run_code_that_it_was_not_planned_with(
    jobs_after_edit, tmp_path, monkeypatch
):
    job = jobs_after_edit("stages/fetch.py", "fetch(place", "fetch(None")[0]
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    done = run("reconbench.stages", job.write_spec(), cwd=".")
    assert done.returncode and "its code was edited" in done.stdout and not job.output.exists()


def test_a_setting_reruns_what_depends_on_it():
    before = plan_of()
    assert new_jobs(before, plan_of(tracking_uri="http://127.0.0.1:1", archive=ROOT)) == []
    assert trained(new_jobs(before, plan_of(split="validation", methods=["onet"]))) == set()
    assert trained(new_jobs(before, plan_of(method_settings={"disn": {"code": 8}}))) == {"disn"}
    sketch = {"sketch": {"schedule": {"steps": 3}}}
    users = {"sketch", "genre", "marrnet", "sdfnet", "gin", "gin-few-shot"}
    assert trained(new_jobs(before, plan_of(method_settings=sketch))) == users
    tuning = {"gin-few-shot": {"sketch_rate": 0.3}}
    assert trained(new_jobs(before, plan_of(method_settings=tuning))) == {"gin-few-shot"}
    more = new_jobs(before, plan_of(seeds=2))
    assert {job.arguments["seed"] for job in more if job.stage == "train"} == {1}


def test_photos_count_by_content_and_not_by_place(tmp_path):
    plans = []
    for folder, colour in (("a", "red"), ("b", "red"), ("c", "blue")):
        (tmp_path / folder).mkdir()
        Image.new("RGB", (8, 8), colour).save(tmp_path / folder / "photo.png")
        plans.append(plan_of(backgrounds=tmp_path / folder))
    assert new_jobs(plans[0], plans[1]) == []
    assert "prepare" in {job.stage for job in new_jobs(plans[0], plans[2])}


def test_what_rows_share_is_trained_once():
    names = Counter(job.name for job in plan_of().jobs.values() if job.stage == "train")
    assert set(names.values()) == {1}
    sketches = {name for name in names if name.startswith("sketch")}
    assert len(sketches) == 2  # with and without back depth


def test_the_convergence_table_reuses_the_voxel_tables_training():
    plan = plan_of(seeds=2)

    def training(target):
        jobs = with_ancestors([plan.targets[target][target].job])
        return {job.folder: job.name for job in jobs if job.stage == "train"}

    voxels = training("voxels.csv")
    extra = [name for folder, name in training("convergence.csv").items() if folder not in voxels]
    assert len(voxels) == 2 * 7 and extra[0] == "voxels32-ifnet-published-seed0"
    assert len(extra) == 1 + 2 * 3 and all("curriculum-" in name for name in extra[1:])


def test_methods_selects_rows():
    plan = plan_of(methods=["gin", "onet"])
    assert list(plan.targets["table1.csv"]["table1.csv"].job.arguments["rows"]) == ["onet", "gin"]
    jobs = with_ancestors([plan.targets["table2.csv"]["table2.csv"].job])
    assert [job.name for job in jobs if job.stage == "train"] == ["sketch-seed0", "gin-seed0"]
    assert trained(plan.jobs.values()) == {"sketch", "gin", "gin-few-shot", "onet", "onet-3d"}
    assert "convergence.csv" not in plan.targets  # whose target another row sets


@pytest.mark.parametrize("split", ["test", "validation"])
def test_few_shot_examples_nest_and_share_no_group_with_the_scored_shapes(split):
    plan = plan_of(preset="quick", split=split, seeds=2)
    group = {entry.id: entry.group for entry in plan.data.entries}
    draws, scored = {}, set()
    for job in plan.jobs.values():
        if job.name.startswith("gin-joint-both") and job.stage == "train":
            draws.setdefault(job.arguments["seed"], []).append(set(job.arguments["shapes"]))
        elif job.name.startswith("gin-joint-") and job.stage == "extract":
            scored.add(frozenset(job.arguments["shapes"]))
    (shapes,) = scored
    assert [len(each) for each in draws[0]] == ([3, 9, 15] if split == "test" else [3, 9])
    assert draws[0] != draws[1]
    for fewer, more in zip(draws[0], draws[0][1:], strict=False):
        assert fewer < more
    examples = draws[0][-1] | draws[1][-1]
    assert {plan.data.splits[name] for name in examples} == {"pool"}
    assert not {group[name] for name in examples} & {group[name] for name in shapes}
