"""What the commit that defines version 1 of each stored format wrote still opens whole."""

import io
import shutil
import subprocess
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, jobs_run, mlflow_runs, run
from projects import TABLE, make_run_command, run_workflow, write_meshes
from reconbench.data.scenes.store import Scene
from reconbench.data.store import Store
from reconbench.records import read_record

VERSION_1_COMMIT = "a50ce1b"
IMAGE_METHODS = ("genre", "marrnet", "onet", "disn", "sdfnet", "gin")
SETTINGS = [
    f"methods=[{','.join(IMAGE_METHODS)},xnerf]",
    "prepare_scenes={furnished: 3}",
    "single_scenes=1",
]
TARGETS = (TABLE, "results/scenes.csv", "results/export/image.csv")


@pytest.fixture(scope="module")
def released_project(tmp_path_factory):
    archive = subprocess.run(["git", "archive", VERSION_1_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone whose history includes {VERSION_1_COMMIT}")
    source_directory, directory = map(tmp_path_factory.mktemp, ("released", "project"))
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar_file:
        tar_file.extractall(source_directory, filter="data")
    write_meshes(directory / "meshes")
    environment = {"PYTHONPATH": str(source_directory / "pipeline"), "CUDA_VISIBLE_DEVICES": ""}
    jobs_run(run(*make_run_command(*TARGETS, settings=SETTINGS), cwd=directory, **environment))
    assert not list(directory.glob("work/*/*/checksums.json"))  # or it ran today's code
    return directory


@pytest.fixture(scope="module")
def upgraded_project(released_project, tmp_path_factory):
    """A copy in which today's code built the same targets from the pinned models."""
    directory = tmp_path_factory.mktemp("upgraded") / "project"
    shutil.copytree(released_project, directory, symlinks=True)
    models = released_project / "results/models"
    pinned = {name: models / f"image/{name}.safetensors" for name in IMAGE_METHODS}
    pinned["scenes/xnerf"] = models / "scenes/xnerf.safetensors"
    entries = ", ".join(f"{row}: {path}" for row, path in pinned.items())
    jobs_run(run_workflow(directory, *TARGETS, settings=[*SETTINGS, f"pinned={{{entries}}}"]))
    return directory


def test_shards_open_whole(released_project, monkeypatch):
    monkeypatch.chdir(released_project)
    shapes = Store.open(next(released_project.glob("work/split/*/index.json"))).shapes
    assert len(shapes) == 12
    with h5py.File(shapes[0].shard) as file:
        for group in ("surface", "queries", "views", "voxels"):
            for name, dataset in file[group].items():
                for shape in shapes:
                    np.testing.assert_array_equal(shape.read(f"{group}/{name}"), dataset[shape.row])


def test_scenes_open_whole(released_project):
    path = released_project / "results/data/furnished1.h5"
    with h5py.File(path) as file:
        expected = [file[f"view{index + 1}/depth"][()] for index in range(len(file))]
    np.testing.assert_array_equal([view.depth for view in Scene.open(path).views], expected)


def test_pinned_models_give_the_same_meshes(released_project, upgraded_project):
    for method in IMAGE_METHODS:
        paths = list((released_project / "results/meshes/image" / method).iterdir())
        assert len(paths) == 3
        for path in paths:
            actual = upgraded_project / path.relative_to(released_project)
            assert actual.read_bytes() == path.read_bytes(), path


def test_pinned_scene_model_keeps_its_scores(released_project, upgraded_project):
    expected, actual = (
        pd.read_csv(directory / "results/scenes.csv").set_index("setting").loc[["multi", "cross"]]
        for directory in (released_project, upgraded_project)
    )
    assert actual["psnr"].tolist() == expected["psnr"].tolist()


def test_records_and_their_mlflow_runs_survive(released_project, upgraded_project):
    records = [read_record(path) for path in released_project.glob("work/records/*/*.jsonl")]
    assert {record.end["status"] for record in records} == {"FINISHED"}
    _, released_runs = mlflow_runs(f"sqlite:///{released_project}/results/mlflow.db")
    client, _ = mlflow_runs(f"sqlite:///{upgraded_project}/results/mlflow.db", is_unique=False)
    assert len(released_runs) == len(records)
    for released_run in released_runs.values():
        assert client.get_run(released_run.info.run_id).data.metrics == released_run.data.metrics


def test_upgrade_takes_no_published_file_for_the_users_own(upgraded_project):
    assert not (upgraded_project / "results/backups").exists()
