"""The renderer against one that visits every sample, and against a wall at a known place."""

import math

import numpy as np
import pytest
import torch
from scipy.special import sph_harm_y

from helpers import DEVICES
from reconbench.layers.filling import filled
from reconbench.layers.lattice import Lattice
from reconbench.layers.volume import RadianceField, harmonics


def slow_render(cells, values, voxel, origins, rays, side=40):
    """The published rules, with no skipping, on a dense grid that is centred on the origin."""
    x, y, z = (cells.long() + side // 2).T
    marked = torch.cat([values, torch.ones(len(values), 1)], dim=1)
    grid = torch.zeros(side, side, side, 29).index_put((z, y, x), marked).movedim(-1, 0)[None]
    depths = 0.009 + torch.arange(240) * voxel / 2
    points = (origins[:, None] + depths[:, None] * rays[:, None]) / (voxel * side / 2)
    raw, nearest = (
        torch.nn.functional.grid_sample(grid, points[None, None], mode, align_corners=False)[
            0, :, 0
        ]
        for mode in ("bilinear", "nearest")
    )
    alpha = 1 - (1 + (raw[0] + math.log(1 / 0.995 - 1)).exp()) ** -0.5
    alpha = alpha * nearest[-1] * (alpha > 5e-4)
    light = torch.cat([torch.ones(len(rays), 1), (1 - alpha).cumprod(1)[:, :-1]], dim=1)
    weight = alpha * light * (light >= 1e-3) * (alpha * light > 5e-4)
    basis = harmonics(rays / rays.norm(dim=1, keepdim=True), 9)
    colour = torch.einsum("ckrs,rk->crs", raw[1:28].unflatten(0, (3, 9)), basis).sigmoid()
    return torch.stack([*(weight * colour).sum(2), weight @ depths, weight.sum(1)], dim=1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(3))
def test_skipping_empty_space_changes_no_value_and_no_gradient(device, seed):
    torch.manual_seed(seed)
    clumps = torch.nn.functional.interpolate(torch.rand(1, 1, 8, 8, 8), scale_factor=5)[0, 0] < 0.05
    cells = (clumps & (torch.rand(40, 40, 40) < 0.8)).nonzero().int() - 20
    values = (4 * torch.randn(len(cells), 28) + 6 * (torch.arange(28) == 0)).requires_grad_()
    origins = 0.3 * torch.randn(300, 3).clamp(-1, 1)  # some within the grid, and some outside
    rays = torch.nn.functional.normalize(0.1 * torch.randn(300, 3) - origins) * (
        1 + torch.rand(300, 1)
    )
    rays[:3] = torch.eye(3)
    field = RadianceField(Lattice(cells.to(device)), values.to(device), 0.01)
    ours = field.render(origins.to(device), rays.to(device)).cpu()
    theirs = slow_render(cells, values, 0.01, origins, rays)
    assert (theirs[:, 4] > 0.5).sum() > 20 and (theirs[:, 4] == 0).sum() > 20
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
    probe = torch.randn_like(ours)
    gradients = [torch.autograd.grad(each, values, probe)[0] for each in (ours, theirs)]
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()


@pytest.mark.parametrize("voxel", [0.004, 0.008])
def test_a_wall_is_at_its_own_depth_at_either_stride(voxel):
    """Its density crosses 0 at z = -0.4, between the centres of two layers of voxels."""
    across = torch.arange(-100, 100)
    layers = torch.arange(-2, 2) - round(0.4 / voxel)
    cells = torch.cartesian_prod(across, across, layers).int()
    values = torch.zeros(len(cells), 4)
    values[:, 0] = -1000 * (cells[:, 2] + 0.5 + 0.4 / voxel)
    values[:, 1] = math.log(3) * 2 * math.sqrt(math.pi)  # red at 3/4
    rays = torch.tensor([[0.0, 0, -1], [0.3, -0.3, -1], [0, 0, 1]])
    sums = RadianceField(Lattice(cells), values, voxel).render(
        torch.tensor([[0, 0, 0.6]] * 3), rays
    )
    assert sums[:2, :3].tolist() == [pytest.approx([0.75, 0.5, 0.5], abs=2e-3)] * 2
    assert ((sums[:2, 3] >= 1 - 1e-4) & (sums[:2, 3] <= 1 + voxel / 2)).all() and not sums[2].any()


def test_a_field_with_no_voxels_is_black():
    values = torch.zeros(0, 4, requires_grad=True)
    field = RadianceField(Lattice(torch.zeros(0, 3, dtype=torch.int32)), values, 0.01)
    sums = field.render(torch.zeros(2, 3), torch.ones(2, 3))
    sums.sum().backward()
    assert not sums.any() and not filled(sums.view(1, 5, 2, 1)).any()


def test_the_harmonics_are_scipys():
    directions = torch.nn.functional.normalize(torch.randn(50, 3, dtype=torch.float64))
    x, y, z = directions.numpy().T
    expected = []
    for degree in range(3):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
            expected.append((value.imag if order < 0 else value.real) * (2**0.5 if order else 1))
    np.testing.assert_allclose(harmonics(directions, 9).T, expected, atol=1e-9)


def test_filling_keeps_what_is_covered_and_blends_across_a_hole():
    picture = torch.zeros(1, 5, 21, 37)
    picture[..., :16] = torch.tensor([1, 0, 0, 0.5, 1])[:, None, None]  # red, and near
    picture[..., 21:] = torch.tensor([0, 0, 1, 1.0, 1])[:, None, None]
    result = filled(picture)
    assert torch.equal(result * picture[:, 4:], picture)
    torch.testing.assert_close(result[:, 4], torch.ones(1, 21, 37))
    assert (result[0, 2, :, 15:22].diff() > 0).all()
