"""A user's data set, predictions and project directory, through `reconbench run` alone."""

import os
import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
import trimesh

from helpers import ROOT, jobs_run, mlflow_runs, run
from projects import TABLE, run_workflow, write_meshes

TRUTH_ONLY = "methods=truth"
EXPORT = "results/export/image.csv"


def read_shapes(directory):
    return pd.read_csv(directory / "results/data/shapes.csv", index_col="id")


def run_printed_command(dry_run, stage, directory):
    (command,) = re.findall(rf"\S+ -m reconbench.stages work/{stage}/.*", dry_run.stdout)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "pipeline")}
    return subprocess.run(
        shlex.split(command), cwd=directory, env=environment, capture_output=True, text=True
    )


def export_predictions(directory):
    """Give `directory`/pred a box as glTF for each input of the export, and its split.json."""
    jobs_run(run_workflow(directory, EXPORT))
    for path in (directory / "results/export/image/inputs").iterdir():
        (shape_directory := directory / "pred" / path.stem).mkdir(parents=True)
        trimesh.creation.box([0.5] * 3).export(shape_directory / f"{path.stem}.gltf")
    shutil.copy(directory / "results/export/image/split.json", directory / "pred")


def test_file_that_is_missing_or_changed_during_preparation_is_read_again(tmp_path):
    write_meshes(meshes := tmp_path / "meshes")
    dry_run = run_workflow(tmp_path, TABLE, "-n", "-p", settings=[TRUTH_ONLY])
    assert run_printed_command(dry_run, "fetch", tmp_path).returncode == 0
    (meshes / "s3.obj").rename(tmp_path / "s3.obj")
    missing = run_printed_command(dry_run, "prepare", tmp_path)
    shutil.copy(meshes / "s0.obj", meshes / "s3.obj")
    changed = run_printed_command(dry_run, "prepare", tmp_path)
    for process in (missing, changed):
        assert process.returncode and "s3.obj" in process.stderr
    (tmp_path / "s3.obj").replace(meshes / "s3.obj")
    jobs_run(run_workflow(tmp_path, settings=[TRUTH_ONLY]))
    assert len(read_shapes(tmp_path)) == 12


def test_reexported_copies_never_straddle_the_split(tmp_path):
    write_meshes(meshes := tmp_path / "meshes")
    for index in range(12):
        mesh = trimesh.load_mesh(meshes / f"s{index}.obj")
        mesh.export(meshes / f"a{index}.stl")
        mesh.export(meshes / f"b{index}.obj", digits=3)
        mesh.apply_scale(1000).apply_translation([500, -20, 7]).export(meshes / f"c{index}.ply")
    jobs_run(run_workflow(tmp_path, settings=[TRUTH_ONLY]))
    splits = read_shapes(tmp_path)["split"].groupby(lambda name: name[1:]).nunique()
    assert splits.tolist() == [1] * 12


def test_another_runs_output_is_not_read_as_data(tmp_path):
    write_meshes(meshes := tmp_path / "meshes")
    for name in ("run1", "run2"):
        (meshes / name).mkdir()
        jobs_run(run_workflow(meshes / name, settings=["dataset=..", TRUTH_ONLY]))
    assert sorted(read_shapes(meshes / "run2").index) == sorted(f"s{i}" for i in range(12))


def test_unusual_class_and_file_names_reach_the_table(tmp_path):
    write_meshes(source := tmp_path / "source", count=24)
    class_names = ["bus\r", os.fsdecode(b"caf\xe9"), "train", "work"]
    for index, path in enumerate(sorted(source.iterdir())):
        (class_directory := tmp_path / "meshes" / class_names[index % 4]).mkdir(
            parents=True, exist_ok=True
        )
        path.rename(class_directory / path.name)
    (tmp_path / "meshes/work" / os.fsdecode(b"vid\xe9.obj")).touch()
    settings = [TRUTH_ONLY, "novel_classes=train"]
    jobs_run(run_workflow(tmp_path, TABLE, "results/report.html", settings=settings))
    shapes = read_shapes(tmp_path)
    assert shapes["category"].value_counts().tolist() == [6] * 4
    assert set(shapes.loc[shapes["role"] == "novel", "category"]) == {"train"}
    assert len(pd.read_csv(tmp_path / "results/data/skipped.csv")) == 1


def test_edited_gltf_buffer_is_scored_again(project):
    export_predictions(project)
    settings = ["methods=mine", "external={mine: pred}"]
    jobs_run(run_workflow(project, settings=settings))
    earlier_cd = pd.read_csv(project / TABLE)["seen_cd"].item()
    (project / "smaller").mkdir()
    trimesh.creation.box([0.3] * 3).export(project / "smaller/box.gltf")
    for buffer in project.glob("pred/*/*.bin"):
        shutil.copy(project / "smaller" / buffer.name, buffer)
    jobs_run(run_workflow(project, settings=settings))
    assert pd.read_csv(project / TABLE)["seen_cd"].item() > earlier_cd


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["pinned={onet: results/models/image/onet.safetensors}"], "another data set or split"),
        (["methods=mine", "external={mine: pred}"], "made for another split"),
    ],
)
def test_model_and_predictions_for_another_up_axis_are_refused(project, settings, message):
    export_predictions(project)
    process = run_workflow(project, settings=["up=z", *settings])
    assert process.returncode and message in process.stdout


def test_predictions_saved_in_the_export_survive_a_new_export_and_clean(project):
    jobs_run(run_workflow(project, EXPORT))
    (predictions := project / "results/export/image/predictions").mkdir()
    (predictions / "s0.ply").write_text("mine")
    jobs_run(run_workflow(project, EXPORT, settings=["split=validation"]))
    assert "Freed" in run("reconbench", "clean", "preset=smoke", "--yes", cwd=project).stdout
    assert (predictions / "s0.ply").read_text() == "mine"
    inputs = [path.stem for path in (project / "results/export/image/inputs").iterdir()]
    assert inputs == read_shapes(project).query("split == 'validation'").index.tolist()


def test_unusual_plugin_is_trained_tracked_and_retrained_after_its_data_changes(project):
    plugin = (ROOT / "examples/voxel_lift.py").read_text()
    plugin = plugin.replace(
        "        self.depths =",
        "        self.stem = self.encoder[0]\n"
        "        self.unused = nn.Linear(1000, 1000, bias=False).requires_grad_(False)\n"
        "        self.scale = float(open(__file__.replace('.py', '.txt')).read())\n"
        "        self.depths =",
    ).replace("return occupancy_losses", "losses = occupancy_losses")
    (project / "mine.py").write_text(
        plugin + "        return losses | {'iou@0.5': self.stem.bias.new_tensor(self.scale)}\n"
    )
    settings = ["plugins=mine.py", "methods=voxel-lift"]
    for scale in ("1", "2"):
        (project / "mine.txt").write_text(scale)
        assert "train voxel-lift-seed0" in jobs_run(run_workflow(project, settings=settings))
    assert jobs_run(run_workflow(project, settings=settings)) == []
    assert pd.read_csv(project / TABLE)["parameters"].item() == 39_344
    client, runs = mlflow_runs(f"sqlite:///{project}/results/mlflow.db", is_unique=False)
    assert runs["train voxel-lift-seed0"].data.metrics["shape/iou_0.5"] == 1  # the older run
    assert client.list_artifacts(runs["aggregate table1"].info.run_id)


def test_moved_project_writes_nothing_at_its_old_path(tmp_path):
    write_meshes(tmp_path / "old/meshes")
    jobs_run(run_workflow(tmp_path / "old", settings=[TRUTH_ONLY]))
    moved = (tmp_path / "old").rename(tmp_path / "new")
    jobs_run(run_workflow(moved, settings=["methods=retrieval"]))
    client, runs = mlflow_runs(f"sqlite:///{moved}/results/mlflow.db", is_unique=False)
    for name in ("score truth", "score retrieval"):
        assert client.list_artifacts(runs[name].info.run_id)
    assert not (tmp_path / "old").exists()
