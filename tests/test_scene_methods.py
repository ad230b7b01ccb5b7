"""X-NeRF, DVGO, the rows that learn nothing, and the scores of a picture."""

import hashlib
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from helpers import DEVICES, furnished_scene, model_of, real_data, trainer_of
from reconbench.data import lpips_weights
from reconbench.data.scenes.folders import read_scene, scenes_in
from reconbench.data.scenes.patches import Patches, Sampling, input_of
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.errors import UserError
from reconbench.geometry.rgbd import View
from reconbench.layers.lpips import Lpips
from reconbench.layers.vgg import VggSettings
from reconbench.layers.voxelising import ColouredVoxels
from reconbench.scoring.pictures import score_view
from reconbench.scoring.splats import SPLATS
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.devices import mixed_precision, move
from reconbench.training.new_views import viewer
from reconbench.training.optimisers import rate_at

SCENE = furnished_scene()
GIVEN, (TRUTH,) = SCENE.given("test"), SCENE.held_out("test").values()
TINY_VGG = VggSettings(widths=(4,) * 5, convolutions=(1,) * 5)


def train(model, store, folder, **changes):
    model.meet(GIVEN)
    trainer_of(model, store, folder, training=partial(Patches, [GIVEN]), **changes).train()
    return model


def test_the_paper_preset_is_the_published_network_and_schedule():
    model = model_of("scenes/xnerf", "paper")
    assert sum(each.numel() for each in model.parameters()) == 22_136_760
    assert model.departures(model.settings) == []
    schedule = model.settings.schedule
    rates = [rate_at(144 * epoch, schedule.steps, schedule) for epoch in (119, 120, 199, 200, 239)]
    assert rates == pytest.approx([1e-3, 1e-4, 1e-4, 1e-5, 1e-5])
    batch = Patches([GIVEN], model.settings.sampling, schedule.batch_size, (0,), False)[0]
    assert batch["rays"].shape == (12, 40, 40, 3)
    assert batch["origins"].unique(dim=0, return_counts=True)[1].tolist() == [2] * 6


def test_a_caption_lists_every_departure():
    (sentence,) = (model := model_of("scenes/xnerf", "quick")).departures(model.settings)
    for words in ("head_start=true", "fill_holes=true", "sampling.leave_out_chance=", "widths=["):
        assert words in sentence


@pytest.mark.parametrize("device", DEVICES)
def test_every_weight_of_the_published_layers_gets_a_gradient_from_all_three_losses(device):
    model = model_of("scenes/xnerf", "paper", voxel=0.06, widths=[8, 12, 16, 16, 24]).to(device)
    model.lpips = Lpips(TINY_VGG).to(device).forward
    batch = Patches([GIVEN], Sampling(side=16), 2, (0,), False)[0]
    with mixed_precision(torch.device(device)):
        losses = model.rendering_losses(move(batch, torch.device(device)))
        coarse = model._losses_of(
            model.radiance(move(batch, torch.device(device)))[1], move(batch, torch.device(device))
        )
    fine = losses["colour"] + 0.1 * losses["depth"] + losses["lpips"]
    assert losses["loss"].item() == pytest.approx((fine + coarse["loss"] / 4).item(), 0.01)
    losses["loss"].backward()
    assert all(each.grad.any() and each.grad.isfinite().all() for each in model.parameters())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "rate"), [("xnerf", 0.03), ("dvgo", 0.5)])
def test_a_method_learns_a_scene_with_no_head_start(store, tmp_path, name, rate, device):
    plain = {"head_start": False, "fill_holes": False, "voxel": 0.04}
    plain["schedule"] = {"steps": 40, "learning_rate": rate, "optimiser": "adam"}
    if name == "xnerf":
        plain |= {
            "batch_statistics": True,
            "sampling": {"leave_out_chance": 0, "crop_margin": None},
        }
    model = train(model_of(f"scenes/{name}", **plain), store, tmp_path, device=torch.device(device))
    scores = score_view(viewer(model, GIVEN)(TRUTH.camera), TRUTH)
    assert scores["psnr"] > 15 and scores["depth_mse"] < 0.15  # black scores 8 and 1


@pytest.mark.parametrize("name", ["xnerf", "dvgo"])
def test_killed_and_resumed_training_ends_with_the_same_weights(store, tmp_path, name):
    fresh = partial(model_of, f"scenes/{name}", schedule={"steps": 4})
    unbroken, checkpoints = train(fresh(), store, tmp_path), Checkpoints(tmp_path / "saved.pt", 0)

    def stop_halfway(share, note):
        if share == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(fresh(), store, tmp_path, checkpoints=checkpoints, progress=stop_halfway)
    resumed = train(fresh(), store, tmp_path, checkpoints=checkpoints, progress=stop_halfway)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("fuse", [False, True])
def test_shuffled_points_give_the_same_voxels(fuse):
    cloud = input_of(GIVEN, 0.01)
    order = torch.randperm(len(cloud["points"]))
    shuffled = cloud | {name: cloud[name][order] for name in ("points", "colours", "sources")}
    first, second = (ColouredVoxels.of(each, 0.03, fuse) for each in (cloud, shuffled))
    assert torch.equal(first.cells, second.cells)
    torch.testing.assert_close(first.features, second.features, atol=1e-6, rtol=0)


def test_a_voxel_has_the_first_views_colour_or_the_mean_and_reaches_a_cube_around_it():
    cloud = {
        "points": torch.tensor([[-0.1, 2.5, 7.5], [-0.9, 2.1, 7.1]]),
        "colours": torch.eye(3)[:2],
        "sources": torch.tensor([1, 0]),
        "eyes": torch.zeros(2, 3),
    }
    first, fused = (ColouredVoxels.of(cloud, 1, fuse) for fuse in (False, True))
    assert first.cells.tolist() == [[-1, 2, 7]] and first.features.tolist() == [[0, 1, 0]]
    assert fused.features[0, :3].tolist() == [0.5, 0.5, 0]
    expected = torch.cartesian_prod(torch.arange(-2, 2), torch.arange(-1, 3), torch.arange(2, 6))
    assert first.within(3, stride=2).tolist() == expected.tolist()


@pytest.mark.parametrize("step", range(4))
def test_turned_patches_still_match_their_points_and_a_left_out_view_is_not_among_them(step):
    sampling = Sampling(side=16, turn_chance=1, leave_out_chance=1, crop_margin=0.05)
    batch = Patches([GIVEN], sampling, 2, (0,), augment=True)[step]
    assert len(batch["eyes"]) == 5 and torch.cdist(batch["origins"], batch["eyes"]).min() > 0.1
    seen = batch["origins"][:, None, None] + batch["depth"][:, 0, ..., None] * batch["rays"]
    gaps, nearest = torch.cdist(seen.view(-1, 3), batch["points"]).min(dim=1)
    colours = batch["picture"].movedim(1, -1).reshape(-1, 3) - batch["colours"][nearest]
    assert gaps.median() < 0.006 and colours.abs().median() < 0.03
    assert len(batch["points"]) < 0.8 * 5 * 64 * 36


def test_lpips_follows_its_definition():
    torch.manual_seed(0)
    network, pictures = Lpips(TINY_VGG), torch.rand(2, 1, 3, 32, 48)
    network.load_state_dict(
        {key: torch.rand_like(x) - 0.3 for key, x in network.state_dict().items()}
    )
    # The published constants, for pictures in -1..1.
    shift, scale = torch.tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]])[..., None, None]
    x, expected = (2 * pictures[:, 0] - 1 - shift) / scale, 0
    for convolution, weights in zip(network.vgg.features[::3], network.importance, strict=True):
        x = convolution(x).relu()
        a, b = x / (x.norm(dim=1, keepdim=True) + 1e-10)
        expected += torch.einsum("chw,c->hw", (a - b) ** 2, weights).mean().item()
        x = torch.nn.functional.max_pool2d(x, 2)
    assert network(*pictures).item() == pytest.approx(expected, 1e-4) != 0


def test_the_weights_of_lpips_are_verified_and_then_cached(monkeypatch):
    monkeypatch.setattr(lpips_weights, "SHA256", hashlib.sha256(b"right").hexdigest())
    monkeypatch.setattr(lpips_weights, "_from_package", lambda path: path.write_bytes(b"wrong"))
    answers = [b"right", b"wrong"]
    monkeypatch.setattr(
        lpips_weights, "download", lambda url, path, _: path.write_bytes(answers.pop())
    )
    with pytest.raises(UserError, match="wrong checksum"):
        lpips_weights.fetch()
    assert [lpips_weights.fetch().read_bytes() for _ in range(2)] == [b"right"] * 2


def test_the_scores_of_a_known_error():
    depth = np.where(np.arange(64) < 32, 1, 0).astype(np.float32) * np.ones((36, 1), np.float32)
    truth = View(TRUTH.camera, np.full((36, 64, 3), 102, np.uint8), depth)
    scores = score_view(
        replace(truth, colour=truth.colour + 51, depth=1.3 * depth + (depth == 0)), truth
    )
    luminance = (2 * 0.4 * 0.6 + 1e-4) / (0.4**2 + 0.6**2 + 1e-4)
    expected = {"psnr": -20 * np.log10(0.2), "ssim": luminance, "depth_mse": 0.09}
    assert scores == pytest.approx(expected, 1e-5)


def test_the_rows_that_learn_nothing_score_as_measured_independently():
    """On the four unseen scenes; the figures are from a separate implementation."""
    expected = {
        "splat": (14.09, 0.231, 0.1116),
        "splat-filled": (17.20, 0.423, 0.0088),
        "splat-blurred": (19.71, 0.682, 0.0088),
    }
    marks = list(scenes_in(real_data("xnerf")).values())[6:]
    scenes = [read_scene(mark, SceneRecipe()) for mark in marks]
    for name, figures in expected.items():
        pairs = [(SPLATS[name](s.given("test"), s.views[5].camera), s.views[5]) for s in scenes]
        means = np.mean([list(score_view(*pair).values()) for pair in pairs], axis=0)
        assert (np.abs(means - figures) < (0.01, 0.001, 0.0001)).all()
