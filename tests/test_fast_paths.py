"""Each fast path against a slow and obvious one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from skimage.measure import marching_cubes
from torch import nn

from helpers import as_trimesh, box
from reconbench.data import batches
from reconbench.data.batch_kernels import recoloured
from reconbench.data.batches import Batches, Needs
from reconbench.data.tasks import Task
from reconbench.geometry.extraction import Region, extract_surface, remembering
from reconbench.geometry.marching import mesh_of_grid
from reconbench.geometry.nearest import both_ways
from reconbench.layers.multiscale import AlignedDecoder, aligned_features, point_mlp
from reconbench.layers.norms import NormalisedRelu2d, normalised_relu
from reconbench.layers.strided import Doubling, Halving

seeds = st.integers(0, 10**6)


def assert_same_with_gradients(ours, theirs, inputs):
    probe = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(each, inputs, probe) for each in (ours, theirs)]
    for actual, expected in zip([ours, *gradients[0]], [theirs, *gradients[1]], strict=True):
        # Reordered float32 sums differed by up to 8 epsilons of the tensor's largest value.
        tolerance = 32 * torch.finfo(torch.float32).eps * expected.abs().max().item()
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


@given(
    seeds, st.sampled_from([1, 7, 33, 2000]), st.sampled_from(["near", "far", "flat", "repeated"])
)
def test_nearest_points_are_those_of_a_k_d_tree(seed, count, kind):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(count, 3)), random.normal(size=(500, 3))
    b = {"near": b, "far": b / 100 + 50, "flat": b * (1, 1, 0), "repeated": b.round()}[kind]
    a, b = a.astype("f4"), b.astype("f4")
    for (distances, closest), (points, targets) in zip(
        both_ways(a, b), [(a, b), (b, a)], strict=True
    ):
        np.testing.assert_allclose(distances, cKDTree(targets).query(points)[0], 1e-5, 1e-6)
        reached = np.linalg.norm(points - targets[closest], axis=1)
        np.testing.assert_allclose(reached, distances, 1e-5, 1e-6)


@given(seeds)
def test_marching_cubes_closes_any_grid_with_scikit_images_vertices(seed):
    values = np.pad(np.random.default_rng(seed).normal(size=(5, 6, 7)), 1, constant_values=-1)
    mesh = mesh_of_grid(values.astype("f4"), np.zeros(3), 1)
    theirs = marching_cubes(values, 0, method="lorensen")[0]
    edges = as_trimesh(mesh).edges
    assert sorted(edges.tolist()) == sorted(edges[:, ::-1].tolist())  # closed, consistently wound
    assert as_trimesh(mesh).volume > 0
    for ours, other in ((mesh.vertices, theirs), (theirs, mesh.vertices)):
        assert cKDTree(other).query(ours)[0].max() < 1e-4


def test_samples_are_uniform_by_area_and_lie_on_their_faces():
    sides = np.array([1.0, 2.0, 4.0])
    points, normals = box(-sides / 2, sides / 2).sample(40_000, np.random.default_rng(0))
    np.testing.assert_allclose((points * normals).sum(axis=1), np.abs(normals) @ sides / 2, 1e-5)
    # Both tolerances are three standard errors of these sample counts.
    np.testing.assert_allclose(np.abs(normals).mean(axis=0), np.array([4, 2, 1]) / 7, atol=0.0075)
    on_top = points[normals[:, 0] > 0.5, 1:]
    np.testing.assert_allclose(on_top.std(axis=0), sides[1:] / 12**0.5, 0.0125)


def test_a_remembered_field_gives_the_same_meshes_and_is_asked_about_no_node_twice():
    asked, region = [], Region(0.9)

    def field(points):
        asked.append(points)
        return 0.5 - np.linalg.norm(points - 0.1, axis=1)

    remembered = remembering(field, region, 32)
    meshes = [
        [extract_surface(lambda p, f=each, v=level: f(p) - v, region, 32, 8) for level in (0, 0.03)]
        for each in (field, lambda points: remembered(points))
    ]
    for theirs, ours in zip(*meshes, strict=True):
        np.testing.assert_allclose(ours.vertices, theirs.vertices, atol=1e-5)
    asked.clear()
    extract_surface(remembered, region, 32, 8)
    assert not asked


@pytest.mark.parametrize("fine", [1, 4, 8])
def test_strided_convolutions_in_blocks_equal_pytorchs(fine):
    torch.manual_seed(0)
    for layer, plain in ((Halving(fine, 6), F.conv3d), (Doubling(6, fine), F.conv_transpose3d)):
        x = torch.randn(2, layer.in_channels, 4, 6, 8, requires_grad=True)
        theirs = plain(x, layer.weight, layer.bias, 2, 1)
        assert_same_with_gradients(layer(x), theirs, [x, *layer.parameters()])


@pytest.mark.parametrize("is_learning", [True, False])
@pytest.mark.parametrize("channels", [3, 16, 200])
def test_the_fused_batch_norm_equals_pytorchs_with_its_statistics(is_learning, channels):
    torch.manual_seed(0)
    ours, theirs = (nn.BatchNorm1d(channels, affine=False).train(is_learning) for _ in range(2))
    x, scale, shift = inputs = [
        (2 * torch.randn(size) + 1).requires_grad_()
        for size in ((3, 24, channels), (3, channels), (3, channels))
    ]
    expected = (theirs(x.mT).mT * scale[:, None] + shift[:, None]).relu()
    assert_same_with_gradients(normalised_relu(x, ours, scale, shift), expected, inputs)
    torch.testing.assert_close(list(ours.buffers())[:2], list(theirs.buffers())[:2])
    picture = torch.randn(2, channels, 4, 6)
    torch.testing.assert_close(
        NormalisedRelu2d(channels)(picture), nn.BatchNorm2d(channels)(picture).relu()
    )


@pytest.mark.parametrize("displacement", [0, 0.07])
def test_applying_the_first_layer_to_a_grid_equals_applying_it_to_the_samples(displacement):
    torch.manual_seed(0)
    grids = [torch.randn(2, c, *[s] * 3, requires_grad=True) for c, s in ((2, 8), (64, 4))]
    positions, more = torch.rand(2, 200, 3) * 2.2 - 1.1, torch.randn(2, 200, 3)
    mlp = point_mlp(66 * (7 if displacement else 1) + 3, (16, 8))
    decoder = AlignedDecoder(mlp, grids, [displacement] * 2)
    theirs = mlp(torch.cat([*aligned_features(grids, positions, displacement), more], dim=-1))
    assert_same_with_gradients(decoder(positions, more), theirs, [*grids, *mlp.parameters()])
    assert list(decoder.projected) == [1]


def test_recolouring_mixes_the_channels_and_then_raises_them_to_a_power():
    random = np.random.default_rng(0)
    images = random.integers(250, 256, (2, 9, 9, 3), np.uint8) // np.uint8([[[[1]]], [[[3]]]])
    mixing, gamma = random.dirichlet(np.ones(3), (2, 3)), random.uniform(0.5, 2, (2, 3))
    expected = np.einsum("bhwk,bck->bhwc", images / 255, mixing) ** gamma[:, None, None]
    np.testing.assert_allclose(recoloured(images, mixing, gamma), expected, atol=1e-5)


@pytest.mark.parametrize("task", [Task.IMAGE, Task.VOXELS32, Task.POINTS300])
def test_batches_from_memory_equal_those_from_the_shards(store, task, monkeypatch):
    maps = ("mask", "front", "normals") * task.is_posed
    needs = Needs(maps, {"near": 50, "cube": 20}, surface=40, task=task)
    kept = Batches(store.shapes, store.recipe, needs, 4, (0,), True)
    assert kept.kept.room
    monkeypatch.setattr(batches, "MOST_KEPT_SHAPES", 2)
    streamed = Batches(store.shapes, store.recipe, needs, 4, (0,), True)
    for step in [*range(6)] * 2:  # mirroring must leave what is kept as it was
        torch.testing.assert_close(kept[step], streamed[step], rtol=0, atol=0)
    assert kept.kept.arrays and not streamed.kept.arrays
