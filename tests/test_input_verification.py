"""A job reads the files that were planned, and its key and digest cover what matters of them."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataset_helpers import (
    make_config,
    make_shape,
    plan_data,
    prepare_dataset,
    run_jobs,
    write_flat_dataset,
    write_shapenet_models,
)
from helpers import ROOT, as_trimesh
from reconbench.data import backgrounds
from reconbench.geometry.mesh_files import write_mesh
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan


@pytest.fixture
def dataset_path(tmp_path):
    return write_flat_dataset(tmp_path / "meshes")


@pytest.fixture
def photo_path(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (90, 60), "red").save(path := tmp_path / "photos/wall.png")
    return path


def make_plan(dataset_path, **overrides):
    return Plan(read_settings(make_config(dataset_path, **overrides), ROOT))


def plan_external_job(dataset_path, predictions_path, **overrides):
    plan = make_plan(
        dataset_path, methods=["mine"], external={"mine": predictions_path}, **overrides
    )
    return plan.runs["mine"][0].predictions


def test_file_missing_for_a_while_is_not_stored_as_skipped(tmp_path, dataset_path, capsys):
    data = plan_data(dataset_path)
    (dataset_path / "s0.obj").rename(tmp_path / "s0.obj")
    assert not run_jobs(tmp_path, data.index)
    assert "s0.obj: No such file" in capsys.readouterr().err
    (tmp_path / "s0.obj").rename(dataset_path / "s0.obj")
    assert "s0" in prepare_dataset(tmp_path, data)[0].index


def test_broken_link_is_skipped_until_its_target_exists(tmp_path, dataset_path):
    (dataset_path / "link.obj").symlink_to(tmp_path / "target.obj")
    _, skipped = prepare_dataset(tmp_path, data := plan_data(dataset_path))
    assert "target.obj, which does not exist" in skipped.loc["link", "cause"]
    write_mesh(tmp_path / "target.obj", make_shape(20))
    assert plan_data(dataset_path).index.key != data.index.key


@pytest.mark.parametrize("file", ["s0.obj", "c/m0/points.npz"])
def test_io_error_fails_prepare(tmp_path, monkeypatch, capsys, file):
    dataset_path = write_flat_dataset(tmp_path / "meshes")
    if file.endswith(".npz"):
        for number in range(10):
            (dataset_path / f"c/m{number}").mkdir(parents=True)
            (dataset_path / f"c/m{number}/points.npz").touch()
    data, read_bytes = plan_data(dataset_path), Path.read_bytes

    def fail_to_read(path):
        if path == dataset_path / file:
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", fail_to_read)
    assert not run_jobs(tmp_path, data.index)
    assert f"{file}: Input/output error" in capsys.readouterr().err


@pytest.mark.parametrize("new_text", ["", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"])
def test_mesh_changed_after_planning_fails_prepare(tmp_path, dataset_path, capsys, new_text):
    data = plan_data(dataset_path)
    (dataset_path / "s0.obj").write_text(new_text)
    assert not run_jobs(tmp_path, data.index)
    assert "s0.obj: changed or missing since this job was planned" in capsys.readouterr().err


def test_material_removed_after_planning_fails_prepare(tmp_path, dataset_path, capsys):
    shutil.copytree(ROOT / "tests/awkward/mesh/backslash_texture", dataset_path, dirs_exist_ok=True)
    data = plan_data(dataset_path)
    (dataset_path / "model.mtl").unlink()
    assert not run_jobs(tmp_path, data.index)
    assert "model.obj: changed" in capsys.readouterr().err


@pytest.mark.parametrize("is_zipped", [False, True])
def test_shapenet_model_changed_after_planning_fails_prepare(tmp_path, capsys, is_zipped):
    directory = write_shapenet_models(tmp_path / "v2", {"03001627": [f"m{n}" for n in range(10)]})
    data = plan_data(shutil.make_archive(directory, "zip", directory) if is_zipped else directory)
    write_mesh(directory / "03001627/m0/models/model_normalized.obj", make_shape(20))
    shutil.make_archive(directory, "zip", directory)
    assert not run_jobs(tmp_path, data.index)
    assert "m0/models/model_normalized.obj: changed" in capsys.readouterr().err


def test_background_changed_after_planning_fails_prepare(
    tmp_path, dataset_path, photo_path, capsys
):
    data = plan_data(dataset_path, backgrounds=photo_path.parent)
    Image.new("RGB", (90, 60), "blue").save(photo_path)
    assert not run_jobs(tmp_path, data.index)
    assert "wall.png: changed" in capsys.readouterr().err


def test_background_is_decoded_once(tmp_path, dataset_path, photo_path, monkeypatch):
    decoded_paths, read_image = [], backgrounds.read_image
    monkeypatch.setattr(
        backgrounds,
        "read_image",
        lambda path, size: decoded_paths.append(path) or read_image(path, size),
    )
    prepare_dataset(tmp_path, plan_data(dataset_path, backgrounds=photo_path.parent))
    assert decoded_paths == [photo_path]


@pytest.fixture
def predictions_path(tmp_path, dataset_path):
    """A glTF prediction of one test shape, with its buffers in separate files."""
    (directory := tmp_path / "predictions").mkdir()
    shape_id = plan_data(dataset_path).scored[0].id
    as_trimesh(make_shape(0).normalised()).export(directory / f"{shape_id}.gltf")
    return directory


def halve_vertex_buffer(predictions_path):
    (path,) = (path for path in predictions_path.glob("*.bin") if path.stat().st_size == 16 * 12)
    (np.fromfile(path, np.float32) / 2).tofile(path)


def test_gltf_buffer_is_in_the_key_of_an_external_row(dataset_path, predictions_path):
    key_before = plan_external_job(dataset_path, predictions_path).key
    halve_vertex_buffer(predictions_path)
    assert plan_external_job(dataset_path, predictions_path).key != key_before


def test_prediction_changed_after_planning_fails(tmp_path, dataset_path, predictions_path, capsys):
    job = plan_external_job(dataset_path, predictions_path)
    halve_vertex_buffer(predictions_path)
    assert not run_jobs(tmp_path, job)
    assert ".gltf: changed" in capsys.readouterr().err


@pytest.mark.parametrize(("scale", "is_accepted"), [(1, True), (1000, False)])
def test_frame_of_a_cloud_is_judged_without_outliers(tmp_path, dataset_path, scale, is_accepted):
    points = make_shape(0).normalised().sample(200, np.random.default_rng(0)).points
    (directory := tmp_path / "clouds").mkdir()
    np.save(directory / plan_data(dataset_path).scored[0].id, np.r_[points * scale, [[9, 0, 0]]])
    assert run_jobs(tmp_path, plan_external_job(dataset_path, directory)) == is_accepted
