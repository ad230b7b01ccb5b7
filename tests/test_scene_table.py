"""The table of RGB-D scenes at `smoke`, and `reconbench render` with its models."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence

from helpers import ROOT, run, run_in_process
from reconbench.commands.render import render
from reconbench.data.scenes.store import Scene
from reconbench.errors import UserError
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan
from reconbench.training.model_files import read_weights
from test_scene_files import write_nerfstudio, write_tum

METHODS = ["xnerf", "dvgo", "splat", "splat-filled", "splat-blurred"]
CONFIG = {"preset": "smoke", "methods": METHODS, "budget": 0.5}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_in_process(tmp_path_factory.mktemp("scenes"), CONFIG)


def test_the_table_has_every_method_in_every_setting(results):
    table = pd.read_csv(results / "scenes.csv")
    assert table.columns[:6].tolist() == ["method", "setting", "psnr", "ssim", "lpips", "depth_mse"]
    lines = [[method, setting] for setting in ("single", "multi", "cross") for method in METHODS]
    assert table[["method", "setting"]].to_numpy().tolist() == lines
    assert table["lpips"].isna().all() and table["scenes"].tolist() == [1] * 5 + [2] * 5 + [1] * 5
    assert (table[table["method"] != "splat"]["psnr"] > 20).all()

    each = pd.read_csv(results / "scores/scenes_per_scene.csv")
    means = each.groupby(["method", "setting"], sort=False)["psnr"].mean()
    assert means.tolist() == pytest.approx(table["psnr"].tolist(), 1e-5)
    drawn = np.array(Image.open(results / "renders/xnerf/furnished3-view6.png")) / 255
    truth = Scene.open(results / "data/furnished3.h5").views[5].colour / 255
    psnr = -10 * np.log10(np.mean((drawn - truth) ** 2))
    assert means["xnerf", "cross"] == pytest.approx(psnr, 1e-5)
    caption = (results / "scenes.md").read_text()
    for words in ("own model: furnished1.", "no tuning: furnished3.", r"head\_start=true"):
        assert words in caption


def test_the_claims_compare_the_right_lines(results):
    each = pd.read_csv(results / "scores/scenes_per_scene.csv", index_col=[0, 1, 2])["psnr"]
    claims = pd.read_csv(results / "claims.csv")
    pairs = [
        (("xnerf", "multi", "furnished1"), ("xnerf", "single", "furnished1")),
        (("xnerf", "cross", "furnished3"), ("splat-blurred", "cross", "furnished3")),
        (("xnerf", "single", "furnished1"), ("dvgo", "single", "furnished1")),
    ]
    assert claims["effect"][:3].tolist() == pytest.approx(
        [each[a] - each[b] for a, b in pairs], abs=1e-3
    )
    assert claims["threshold"].tolist() == [-0.5, 0, 0, 0, 0]


@pytest.mark.parametrize(("split", "hidden"), [("test", [5]), ("validation", [3, 5])])
def test_held_out_views_reach_no_model_and_no_picture(tmp_path, split, hidden):
    write_nerfstudio(scene := tmp_path / "scene")
    config = CONFIG | {"scenes": scene, "split": split, "budget": 0.2, "methods": METHODS[:3]}
    outputs = []
    for _ in range(2):
        results = run_in_process(tmp_path, config, "scenes.csv")
        models = [read_weights(path) for path in sorted(results.glob("models/scenes/*"))]
        outputs.append([path.read_bytes() for path in sorted(results.glob("renders/*/*"))])
        outputs[-1] += [[each.tolist() for each in model.values()] for model in models]
        for index in hidden:
            for kind in ("my images", "depths"):
                shutil.copy(scene / kind / "frame_8.png", scene / kind / f"frame_{8 + index}.png")
    assert len(outputs[0]) == 2 + 3 * 2 and outputs[0] == outputs[1]
    assert len(list(tmp_path.glob("work/train_scenes/*"))) == 4


def test_unseen_scenes_train_no_shared_model():
    plan = Plan(read_settings({"methods": ["xnerf"], "single_scenes": 2}, ROOT))
    trained = [job for job in plan.jobs.values() if job.stage == "train_scenes"]
    scenes = [[each.name for each in job.needs if each.stage == "prepare_scene"] for job in trained]
    assert scenes == [["scene1"], ["scene2"], [f"scene{n}" for n in range(1, 7)]]


def test_a_pinned_model_is_not_trained_and_must_be_of_these_scenes(results):
    pinned = CONFIG | {
        "methods": ["xnerf"],
        "pinned": {"scenes/xnerf": results / "models/scenes/xnerf.safetensors"},
    }
    assert "train_scenes" not in {
        job.stage for job in Plan(read_settings(pinned, ROOT)).jobs.values()
    }
    with pytest.raises(UserError, match="may have seen the held-out"):
        Plan(read_settings(pinned | {"split": "validation"}, ROOT)).require_target("scenes.csv")


def test_the_command_draws_the_tables_own_picture(results, tmp_path):
    model, scene = results / "models/scenes/xnerf.safetensors", results / "data/furnished3.h5"
    done = run(
        "reconbench",
        "render",
        model,
        scene,
        "-o",
        "new view.png",
        cwd=tmp_path,
        CUDA_VISIBLE_DEVICES="",
    )
    assert done.returncode == 0, done.stdout
    ours, table = tmp_path / "new view.png", results / "renders/xnerf/furnished3-view6.png"
    assert np.array_equal(Image.open(ours), Image.open(table))


def test_a_turntable_keeps_the_scene_in_sight_all_the_way_round(results, tmp_path):
    scene = write_tum(tmp_path / "scene").parent
    render(results / "models/scenes/xnerf.safetensors", scene, tmp_path / "a.gif", frames=4)
    with Image.open(tmp_path / "a.gif") as turntable:
        frames = np.array(
            [each.convert("RGB") for each in ImageSequence.Iterator(turntable)], float
        )
    assert frames.shape == (4, 36, 64, 3) and np.abs(frames[0] - frames[2]).mean() > 10
    assert np.ptp(frames.mean(axis=(1, 2, 3))) < 15


def test_mistaken_arguments_are_explained(results, tmp_path):
    own, other = (results / f"data/furnished{n}.h5" for n in (1, 2))
    model, output = results / "models/scenes/dvgo-furnished1.safetensors", tmp_path / "a.png"
    for arguments, message in [
        ((model, other, output), "holds one scene, and it is not"),
        ((model, own, output, 8), "there is no view 8"),
        ((model, own, tmp_path / "a.mp4"), "name a picture"),
        ((own, own, output), "not a readable .safetensors"),
    ]:
        with pytest.raises(UserError, match=message):
            render(*arguments)
    assert not output.exists()
    render(model, own, output, width=48)
    assert Image.open(output).size == (48, 27)
