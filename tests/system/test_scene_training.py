"""Training on a user's capture, and rendering it afterwards."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import reconbench
from helpers import ROOT, run_in_process
from reconbench.data.scenes.folders import read_scene
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.digests import digest, file_digest
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan
from reconbench.stages.runner import run_job
from reconbench.training.model_files import load_model, save_model
from reconbench.training.new_views import viewer
from scene_captures import (
    format_tum_pose,
    make_orbit_pose,
    trace_orbit,
    transform_poses,
    write_tum,
)

CONFIG = {"preset": "smoke", "methods": ["xnerf", "dvgo"], "budget": 0.2}
IN_MILLIMETRES = {"prepare_scenes": {"depth_unit": 0.001}}
SHOTS = trace_orbit(planes=[(2, -0.2)])
UTM_OFFSET = np.c_[np.zeros((4, 3)), [5e5, 5.4e6, 100, 0]]
FAR_SHOTS = transform_poses(SHOTS, lambda pose: pose + UTM_OFFSET)
MODELS = {"xnerf": "models/scenes/xnerf.safetensors", "dvgo": "models/scenes/dvgo-desk.safetensors"}


def train_on(directory, shots):
    """Train on `shots`, stored in millimetres in `directory`/desk, and return results/."""
    capture = write_tum(directory / "desk", shots, units_per_metre=1000)
    return run_in_process(directory, CONFIG | IN_MILLIMETRES | {"scenes": capture}, "scenes.csv")


def render_view(model, capture):
    reconbench.render(model, capture, output := capture.parent / "view.png")
    return np.array(Image.open(output), int)


def read_table_view(results, method):
    return np.array(Image.open(results / f"renders/{method}/desk-view6.png"), int)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("near"), SHOTS)


@pytest.fixture(scope="module")
def far_results(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("far"), FAR_SHOTS)


@pytest.mark.parametrize("method", MODELS)
def test_render_reads_a_capture_as_training_did(results, method):
    actual = render_view(results / MODELS[method], results.parent / "desk")
    assert np.array_equal(actual, read_table_view(results, method))


def test_render_reads_another_sensors_capture_in_its_own_unit(results, tmp_path):
    actual = render_view(results / MODELS["xnerf"], write_tum(tmp_path / "desk", SHOTS))
    assert np.abs(actual - read_table_view(results, "xnerf")).mean() < 1  # depths round otherwise


@pytest.mark.parametrize("method", MODELS)
def test_far_poses_render_the_same_image(results, far_results, method):
    actual = render_view(results / MODELS[method], far_results.parent / "desk")
    assert np.abs(actual - read_table_view(results, method)).max() <= 1


def test_far_poses_train_to_the_same_scores(results, far_results):
    expected, actual = (pd.read_csv(path / "scenes.csv")["psnr"] for path in (results, far_results))
    assert actual.tolist() == pytest.approx(expected.tolist(), abs=0.01)


def test_per_scene_model_of_version_0_1_renders_its_far_scene_as_before(results, tmp_path):
    """That version fitted the grid in the capture's own coordinates."""
    shots = transform_poses(SHOTS, lambda pose: pose + UTM_OFFSET / 1000)
    scene = read_scene(write_tum(tmp_path / "desk", shots) / "rgb.txt", SceneRecipe())
    model, card = load_model(results / MODELS["dvgo"])
    model.meet(scene.given("test"))
    card = card.model_copy(update={"prepare_scenes": None})
    save_model(path := tmp_path / "old.safetensors", model, card)
    expected = viewer(model, [])(scene.views[5].camera).colour
    assert np.abs(render_view(path, tmp_path / "desk") - expected).max() <= 1


def test_render_returns_the_warnings_about_skipped_frames(results, tmp_path):
    capture = ROOT / "tests/reported/scene_lost_pose"
    warnings = reconbench.render(results / MODELS["xnerf"], capture, tmp_path / "view.png")
    assert "skipped 1 frame (c2.png)" in warnings[0]


def run_preparation(capture, before_job=lambda: None, **recipe):
    plan = Plan(read_settings(CONFIG | {"scenes": capture, "prepare_scenes": recipe}, ROOT))
    (job,) = plan.scenes.data.jobs.values()
    before_job()
    return run_job(job.write_spec()), job.output


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return tmp_path


def test_preparation_prints_the_skipped_frames(project_directory, capsys):
    assert run_preparation(ROOT / "tests/reported/scene_empty_depth")[0] == 0
    assert "skipped 1 frame (z0.png)" in capsys.readouterr().err


def test_preparation_accepts_disagreeing_views_only_without_the_check(project_directory):
    capture = ROOT / "tests/reported/scene_inconsistent"
    assert run_preparation(capture)[0] == 1
    assert run_preparation(capture, check_consistency=False)[0] == 0


def test_render_accepts_disagreeing_views_without_the_check(results, tmp_path, monkeypatch):
    monkeypatch.setattr("reconbench.data.scenes.reprojection.SAMPLE_COUNT", 1000)  # for speed
    capture = write_tum(tmp_path / "desk", transform_poses(SHOTS, np.linalg.inv), 1000)
    arguments = results / MODELS["xnerf"], capture, tmp_path / "view.png"
    with pytest.raises(reconbench.UserError, match="--no-check-consistency"):
        reconbench.render(*arguments)
    reconbench.render(*arguments, check_consistency=False)
    assert Image.open(tmp_path / "view.png").size == (64, 48)


def test_disabling_the_check_changes_no_model_or_score_key(results):
    def list_keys(is_enabled):
        config = {
            "scenes": results.parent / "desk",
            "prepare_scenes": {"check_consistency": is_enabled},
        }
        jobs = Plan(read_settings(CONFIG | config, ROOT)).jobs_of(["scenes.csv"])
        return [(job.key, job.data) for job in jobs if job.stage != "scene_table"]

    assert list_keys(False) == list_keys(True)


def test_file_changed_after_planning_is_not_stored(project_directory, capsys):
    capture = write_tum(project_directory / "desk", SHOTS)
    status, output = run_preparation(
        capture, lambda: shutil.copy(capture / "c0.png", capture / "c1.png")
    )
    assert status == 1 and not output.exists()
    assert "since this job was planned" in capsys.readouterr().err


def test_model_of_version_0_1_can_be_pinned_on_its_capture(results, tmp_path):
    """That version ignored calibration.txt, and dropped the frame that has no measured pose."""
    capture = write_tum(tmp_path / "desk", SHOTS)
    times = [0, 1, 2, 3, 4, 5, 5.95, 6.05]
    lines = [f"{time} {format_tum_pose(make_orbit_pose(0.5 * time))}\n" for time in times]
    (capture / "groundtruth.txt").write_text("".join(lines))
    names = ["rgb.txt", "depth.txt", "groundtruth.txt"]
    names += [f"{prefix}{index}.png" for index in range(6) for prefix in "cz"]
    content = digest([file_digest(capture / name) for name in names])
    recipe = {"views": 16, "longest_side": 96, "depth_unit": None, "farthest": None}
    model, card = load_model(results / MODELS["xnerf"])
    card = card.model_copy(update={"split_digest": digest([content], recipe, "test")})
    save_model(pinned := tmp_path / "old.safetensors", model, card)

    config = CONFIG | {"scenes": capture, "methods": ["xnerf"], "pinned": {"scenes/xnerf": pinned}}
    jobs = Plan(read_settings(config, ROOT)).jobs_of(["scenes.csv"])
    assert {"pin", "train_scenes"} & {job.stage for job in jobs} == {"pin"}
