"""Both sparse engines against dense convolutions, and against each other on a real scene."""

import importlib.util

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from helpers import DEVICES, model_of, no_gpu, real_data
from reconbench.data.scenes.folders import read_scene
from reconbench.data.scenes.patches import Patches
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.errors import UserError
from reconbench.layers import sparse_torch
from reconbench.layers.lattice import Lattice
from reconbench.layers.sparse import Block, Convolution, Down, Up, sparse_tensor
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import save_model
from reconbench.training.new_views import load_scene_model

minkowski = pytest.mark.skipif(
    not importlib.util.find_spec("MinkowskiEngine"), reason="run `make minkowski` first"
)
ENGINES = [
    ("torch", "cpu"),
    pytest.param("torch", "cuda", marks=no_gpu),
    pytest.param("minkowski", "cpu", marks=minkowski),
]
SIDE = 12  # the voxels lie in -6..5


def scattered(share=0.3, channels=3, side=SIDE):
    cells = (torch.rand(side, side, side) < share).nonzero().int() - side // 2
    return cells[torch.randperm(len(cells))], torch.randn(len(cells), channels, requires_grad=True)


def dense(cells, features, side=SIDE):
    """[1, C, Z, Y, X], so that x changes fastest."""
    x, y, z = (cells.cpu().long() + side // 2).T
    grid = torch.zeros(side, side, side, features.shape[1]).index_put((z, y, x), features.cpu())
    return grid.movedim(-1, 0)[None]


def assert_same_values_and_gradients(ours, theirs, *inputs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    probe = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(each, inputs, probe) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(("engine", "device"), ENGINES)
@pytest.mark.parametrize("layer", ["3", "5", "first", "down", "up"])
def test_a_layer_equals_its_dense_counterpart(engine, device, layer, monkeypatch):
    monkeypatch.setattr(sparse_torch, "CPU_CHUNK", 1)  # so that there are several
    torch.manual_seed(0)
    cells, features = scattered()
    side = {"3": 3, "5": 5, "first": 3}.get(layer, 2)
    weight = torch.randn(side**3, 3, 4, requires_grad=True)
    inputs = (weight,) if layer == "first" else (weight, features)
    features = features.detach() if layer == "first" else features
    x, grid = sparse_tensor(engine, cells.to(device), features.to(device)), dense(cells, features)
    kernel, mask = weight.unflatten(0, (side,) * 3), dense(cells, torch.ones(len(cells), 1))
    pooled = nn.functional.max_pool3d(mask, 2)
    if layer == "down":
        ours, mask = x.halved(weight.to(device)), pooled
        theirs = nn.functional.conv3d(grid, kernel.permute(4, 3, 0, 1, 2), stride=2)
    elif layer == "up":
        x = x.halved(torch.eye(3, device=device).expand(8, 3, 3))
        ours, mask = x.doubled(weight.to(device)), nn.functional.interpolate(pooled, scale_factor=2)
        sums = 8 * nn.functional.avg_pool3d(grid, 2)
        theirs = nn.functional.conv_transpose3d(sums, kernel.permute(3, 4, 0, 1, 2), stride=2)
    else:
        ours = x.convolved(weight.to(device), side)
        theirs = nn.functional.conv3d(grid, kernel.permute(4, 3, 0, 1, 2), padding=side // 2)
    assert len(ours.cells) == mask.sum()
    on_grid = dense(ours.cells, ours.features, mask.shape[-1])
    assert_same_values_and_gradients(on_grid, theirs * mask, *inputs)


@pytest.mark.parametrize(("engine", "device"), ENGINES)
def test_a_sum_covers_the_voxels_of_either(engine, device):
    torch.manual_seed(0)
    cells, features = scattered()
    x, (a, b) = (
        sparse_tensor(engine, cells.to(device), features.to(device)),
        torch.rand(2, len(cells)) < 0.5,
    )
    total = x.pruned(a.to(device)).plus(x.holding(2 * x.features).pruned(b.to(device)))
    assert len(total.cells) == (a | b).sum()
    expected = dense(cells, features * (a + 2.0 * b)[:, None])
    assert_same_values_and_gradients(dense(total.cells, total.features), expected, features)


@pytest.mark.parametrize(("engine", "device"), ENGINES)
@pytest.mark.parametrize("count", [0, 1])
def test_every_layer_takes_no_voxels_or_one(engine, device, count):
    cells, features = scattered()
    whole = sparse_tensor(engine, cells.to(device), features.to(device))
    few = whole.pruned(torch.arange(len(cells), device=device) < count)
    layers = nn.Sequential(Convolution(3, 4, 5), Down(4, 4), Block(4, 6), Up(6, 3)).to(device)
    result = layers(few)
    assert result.features.shape == (8 * count, 3)
    for total in (result.plus(whole), whole.plus(result)):
        assert len(cells) <= len(total.cells) <= len(cells) + 7 * count
    result.plus(whole).features.sum().backward()
    assert all(each.grad is None or each.grad.isfinite().all() for each in layers.parameters())
    assert features.grad[1:].eq(1).all()


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 1000), share=st.sampled_from([0, 0.02, 0.5]))
def test_lookup_equals_dense_trilinear_sampling(device, seed, share):
    torch.manual_seed(seed)
    cells, values = scattered(share, side=20)
    positions = (36 * torch.rand(200, 3) - 18).repeat(2, 1)  # twice each, and some far outside
    ours = Lattice(cells.to(device)).interpolate(values.to(device), positions.T.to(device))
    grid = dense(cells, values, 20)
    theirs = nn.functional.grid_sample(grid, positions[None, None, None] / 10, align_corners=False)
    assert_same_values_and_gradients(ours.cpu(), theirs[0, :, 0, 0].T, values)


def test_a_scene_in_the_wrong_unit_is_refused_before_it_fills_the_memory():
    with pytest.raises(UserError, match="check the unit of the poses"):
        Lattice(torch.tensor([[0, 0, 0], [10**5, 10**5, 10**4]], dtype=torch.int32))


@minkowski
def test_the_engines_agree_on_a_real_scene_and_share_their_models(tmp_path):
    """The published layers, narrowed and on larger voxels, with a threshold that does prune."""
    views = read_scene(real_data("xnerf") / "scene1/calib.npy", SceneRecipe()).given("test")
    changes = {"voxel": 0.03, "widths": [8, 12, 16, 16, 24], "keep_opacity": 0.004}
    model = model_of("scenes/xnerf", "paper", **changes, sampling={"spacing": 4, "cell": 0.015})
    batch = Patches([views], model.settings.sampling, 6, (0,), False)[0]
    fields, gradients = [], []
    for model.engine in ("torch", "minkowski"):
        gradients.append(
            torch.autograd.grad(model.rendering_losses(batch)["loss"], model.parameters())
        )
        fields.append(model.radiance(batch))
    assert 10_000 < len(fields[0][0].values) < 7 * len(fields[0][1].values)

    card = ModelCard(
        method="xnerf",
        settings=model.settings.model_dump(),
        camera=None,
        split_digest="",
        parameters=0,
        oracle=False,
    )
    save_model(tmp_path / "model.safetensors", model, card)
    reloaded = load_scene_model(tmp_path / "model.safetensors", torch.device("cpu"), "torch")
    fields[0].append(reloaded.radiance(batch)[0])
    fields[1].append(model.eval().radiance(batch)[0])
    for ours, theirs in zip(*fields, strict=True):
        assert len(ours.values) == len(theirs.values)
        rows = ours.lattice.find(theirs.lattice.cells.T)
        torch.testing.assert_close(ours.values[rows], theirs.values, atol=1e-3, rtol=1e-3)
    for ours, theirs in zip(*gradients, strict=True):
        assert theirs.norm() > 0 and (ours - theirs).norm() < 0.01 * theirs.norm()
