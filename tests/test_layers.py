import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from helpers import box, box_distance, prepared_store, sphere
from reconbench.data.batches import Batches, Needs
from reconbench.geometry.cameras import REACH
from reconbench.geometry.extraction import Region, extract_surface
from reconbench.geometry.mesh_files import read_mesh, write_mesh
from reconbench.layers.grids import cell_centres, sample_grid, splat
from reconbench.layers.resnet import ResNet, ResNetSettings
from reconbench.layers.spheres import points_of_map, spherical_map
from reconbench.layers.vgg import Vgg, VggSettings
from reconbench.layers.voxels import eroded, filled, soft_voxels


@given(st.integers(0, 10**6), st.tuples(*[st.integers(1, 6)] * 3))
def test_sampling_equals_grid_sample_in_value_and_gradient(seed, sides):
    torch.manual_seed(seed)
    grid = torch.randn(2, 5, *sides, requires_grad=True)
    positions, weights = torch.rand(2, 50, 3) * 2.8 - 1.4, torch.randn(2, 50, 5)
    fast = sample_grid(grid, positions)
    slow = F.grid_sample(grid, positions.flip(-1)[:, None, None], align_corners=False)[
        :, :, 0, 0
    ].mT
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(each, grid, weights) for each in (fast, slow)))


def test_splatting_is_the_transpose_of_sampling_and_passes_gradients_to_positions():
    torch.manual_seed(0)
    grid, positions, amounts = (
        torch.randn(2, 1, 4, 4, 4),
        torch.rand(2, 9, 3) * 2 - 1,
        torch.rand(2, 9),
    )
    spread, read = splat(positions, amounts, 4), sample_grid(grid, positions)[..., 0]
    torch.testing.assert_close((spread * grid).sum(), (read * amounts).sum())
    inputs = positions.double().requires_grad_(), amounts.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda *both: splat(*both, 4), inputs)


def test_one_filled_cell_is_sampled_meshed_and_exported_at_its_own_position(tmp_path):
    grid = torch.zeros(1, 1, 16, 16, 16)
    grid[0, 0, 5, 8, 11] = 1
    centre = (np.array([5, 8, 11]) + 0.5) / 8 - 1
    assert cell_centres(16)[grid.argmax()].tolist() == centre.tolist()
    torch.testing.assert_close(
        splat(torch.tensor(centre).float()[None, None], torch.ones(1, 1), 16), grid
    )

    def field(points):
        return sample_grid(grid, torch.from_numpy(points)[None])[0, :, 0].numpy() - 0.4

    write_mesh(tmp_path / "cell.ply", extract_surface(field, Region(1), 64, 32))
    np.testing.assert_allclose(read_mesh(tmp_path / "cell.ply").bounds.mean(0), centre, atol=1e-5)


def test_posed_voxels_follow_the_pose_mirrored_or_not(tmp_path):
    high = np.array([0.5, 0.3, 0.15])
    store = prepared_store(tmp_path, {"box": (box(-high, high), "train")})
    needs = Needs(surface=3000, posed_cells=24)
    batch = Batches(store.shapes, store.recipe, needs, 6, ("a",), True)[0]
    assert set(batch["pose"].det().round().tolist()) == {-1, 1}
    targets = soft_voxels(batch["inside"], batch["surface"])
    for target, pose in zip(targets.flatten(1).numpy(), batch["pose"], strict=True):
        distance = box_distance((cell_centres(24) * REACH @ pose).numpy(), -high, high)
        assert (target[distance < -0.06] == 1).all() and (target[distance > 0.09] == 0).all()
        assert (target[distance < -0.005] >= 0.5).all() and (target[distance > 0.025] <= 0.5).all()


def test_a_shell_is_filled_back_to_its_solid():
    solid = torch.zeros(1, 1, 12, 12, 12)
    solid[..., 1:9, 2:11, 3:10] = 1
    assert eroded(solid, 2).sum() == 4 * 5 * 3
    assert torch.equal(filled(solid - eroded(solid, 2)), solid)


def test_a_spherical_map_holds_the_outermost_surface():
    centre = np.array([0.1, -0.2, 0.05], "f4")
    outer = sphere(0.5).sample(60_000, np.random.default_rng(0)).points + centre
    points = torch.from_numpy(np.r_[outer, outer / 2, outer * 1.1])[None]
    present = torch.arange(points.shape[1])[None] < 2 * len(outer)
    radii = (points_of_map(spherical_map(points, present, 16))[0] - torch.tensor(centre)).norm(
        dim=1
    )
    # A cell keeps its outermost point, which lies up to 0.0385 beyond its central ray's hit.
    np.testing.assert_allclose(radii, 0.5, atol=0.04)


@pytest.mark.parametrize(
    ("network", "count"),
    [(ResNet(ResNetSettings()), 11_689_512 - 513_000), (Vgg(VggSettings()), 14_714_688)],
)
def test_backbones_have_their_published_sizes_without_the_classifier(network, count):
    assert sum(weight.numel() for weight in network.parameters()) == count
