"""Neither damaged files nor modification times make the workflow show a wrong table."""

import os
import shutil
import time

import pandas as pd
import pytest

from helpers import jobs_run
from projects import TABLE, run_workflow


def list_stages(process):
    return {job.split()[0] for job in jobs_run(process)}


def test_changed_results_are_restored_and_reported(project):
    paths = [project / TABLE, project / "results/models/image/onet.safetensors"]
    expected = [path.read_bytes() for path in paths]
    paths[0].write_text("my notes")
    os.truncate(paths[1], 100)
    process = run_workflow(project)
    assert jobs_run(process) == [] and [path.read_bytes() for path in paths] == expected
    assert process.stdout.count("is not the file that reconbench wrote") == 2
    assert next(project.glob("results/backups/*/table1.csv")).read_text() == "my notes"


def test_failed_run_says_that_the_table_is_from_earlier_settings(project):
    settings = ["method_settings={onet: {schedule: {learning_rate: 1e30}}}"]
    process = run_workflow(project, settings=settings)
    assert process.returncode
    assert f"{TABLE} was not updated: it is from earlier settings" in process.stdout


@pytest.mark.parametrize("directory", ["results", "work"])
def test_files_dated_ahead_do_not_keep_an_old_table(project, directory):
    future_time = time.time() + 600
    for path in (project / directory).rglob("*"):
        os.utime(path, (future_time, future_time))
    stages = list_stages(run_workflow(project, settings=["methods=[onet,truth]"]))
    assert stages == {"reference", "score", "aggregate"}
    assert pd.read_csv(project / TABLE)["method"].tolist() == ["onet", "truth"]


@pytest.mark.parametrize(
    ("pattern", "forced_rule"),
    [
        ("score/*/scores.csv", "aggregate"),
        ("extract/*/meshes/*.ply", "score"),
        ("split/*/index.json", "aggregate"),
    ],
)
def test_damaged_output_is_refused_by_name_until_it_is_deleted(project, pattern, forced_rule):
    expected, path = (project / TABLE).read_bytes(), min(project.glob(f"work/{pattern}"))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:2]))
    process = run_workflow(project, TABLE, "--forcerun", forced_rule)
    assert process.returncode and "Traceback" not in process.stdout
    assert f"{path.relative_to(project)}: missing or damaged" in process.stdout

    shutil.rmtree(project.joinpath(*path.relative_to(project).parts[:3]))
    assert "train" not in list_stages(run_workflow(project))
    assert (project / TABLE).read_bytes() == expected


def test_forced_training_reruns_every_later_stage(project):
    expected = (project / TABLE).read_bytes()
    stages = list_stages(run_workflow(project, TABLE, "--forcerun", "train"))
    assert stages == {"train", "calibrate", "extract", "score", "aggregate", "gallery"}
    assert (project / TABLE).read_bytes() == expected


def test_copy_without_links_or_dates_reruns_only_what_changed(finished_project, tmp_path):
    copy = shutil.copytree(finished_project, tmp_path / "copy", copy_function=shutil.copy)
    stages = list_stages(run_workflow(copy, settings=["methods=truth"]))
    assert stages == {"reference", "score", "aggregate"}
    assert pd.read_csv(copy / TABLE)["method"].tolist() == ["truth"]
    assert not (copy / "results/meshes/image/onet").exists()
    assert (copy / "results/models/image/onet.safetensors").exists()
