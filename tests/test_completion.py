"""The inputs, layers and methods of the voxel and point tasks."""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import as_trimesh, box, model_of, prepared_store
from reconbench.data.batches import Batches, Needs, input_of
from reconbench.data.clouds import EXTENT, Scanner
from reconbench.data.tasks import Task
from reconbench.geometry.blocks import in_voxels, mesh_of_voxels
from reconbench.layers import planes
from reconbench.layers.attention import DecoderBlock, Tokeniser
from reconbench.layers.grids import cell_centres, sample_neighbourhood
from reconbench.layers.rasters import rasterised, shrunk
from reconbench.scoring.field_iou import Probes
from reconbench.training import devices
from reconbench.training.inference import field_for, stage_fields


@pytest.mark.parametrize("task", [Task.VOXELS32, Task.VOXELS128, Task.POINTS3000])
def test_inputs_and_labels_agree_mirrored_or_not(store, task):
    lopsided = store.named(["lamp-1", "sofa-2"])
    batch = Batches(
        lopsided, store.recipe, Needs(queries={"near": 500}, task=task), 8, ("a",), True
    )[0]
    assert set(batch["pose"].det().tolist()) == {-1, 1} and "image" not in batch
    for n, points in enumerate(batch["points"]):
        if task.kind == "points":
            assert torch.cdist(points, batch["cloud"][n]).amin(1).max() < 0.08
        else:
            inside = points[batch["distance"][n] < -0.005].numpy().clip(-0.499, 0.499)
            assert in_voxels(batch["grid"][n].numpy(), inside).mean() > 0.98


def test_each_fault_of_a_scan_has_its_stated_size():
    surface = np.random.default_rng(0).normal(size=(20_000, 3))
    surface *= 0.3 / np.linalg.norm(surface, axis=1, keepdims=True)

    def scan(**faults):
        return Scanner(**faults).scan(surface, 3000, np.random.default_rng(1))

    # Each tolerance is two standard errors of 3,000 points.
    assert np.linalg.norm(scan(noise=0.02), axis=1).std() == pytest.approx(0.02, 0.026)
    off_the_sphere = np.abs(np.linalg.norm(scan(noise=0, outliers=0.2), axis=1) - 0.3) > 1e-6
    assert off_the_sphere.sum() == 600
    # Without a cap of a quarter of its area, a sphere's centroid is a quarter of a radius off.
    assert np.linalg.norm(scan(missing=0.25).mean(axis=0)) == pytest.approx(0.075, abs=0.005)


def test_a_test_cloud_is_the_same_every_time(store):
    first, again = (input_of(store.shapes[0], task=Task.POINTS300)["cloud"] for _ in range(2))
    assert first.shape == (1, 300, 3) and torch.equal(first, again)


def test_the_mesh_of_voxels_has_their_volume_and_place():
    voxels = np.random.default_rng(0).random((6, 6, 6)) < np.linspace(0.1, 0.7, 6)[:, None]
    centres = (np.argwhere(voxels) + 0.5) / 6 - 0.5
    mesh = as_trimesh(mesh_of_voxels(voxels))
    assert mesh.volume == pytest.approx(voxels.mean())
    np.testing.assert_allclose(mesh.center_mass, centres.mean(axis=0))
    assert in_voxels(voxels, centres).all() and not in_voxels(voxels, centres + 1).any()


def test_points_are_rasterised_where_they_lie_and_grids_shrink_to_their_means():
    inputs = {"cloud": torch.tensor([[[0.3, -0.21, 0.02]]])}
    hard, soft = (rasterised(inputs, 16, soft).flatten() for soft in (False, True))
    centres = cell_centres(16) * EXTENT
    assert hard.nonzero().tolist() == [[(centres - inputs["cloud"]).norm(dim=-1).argmin()]]
    torch.testing.assert_close(soft.atanh() @ centres, inputs["cloud"][0, 0])
    grid = torch.rand(2, 1, 16, 16, 16)
    torch.testing.assert_close(shrunk(grid, 4), F.avg_pool3d(grid, 4))


def test_a_neighbourhood_is_27_samples_a_cell_apart():
    torch.manual_seed(0)
    grid, positions = torch.randn(2, 1, 8, 8, 8), torch.rand(2, 200, 3) * 3 - 1.5
    taps = positions[:, :, None] + torch.tensor(list(product((-0.25, 0, 0.25), repeat=3)))
    slow = F.grid_sample(grid, taps.flip(-1)[:, None], align_corners=False)[:, 0, 0]
    torch.testing.assert_close(sample_neighbourhood(grid, positions), slow)


def test_planes_pool_and_sample_as_a_loop_over_points_does():
    torch.manual_seed(0)
    positions, features = torch.rand(2, 40, 3) * 2 - 1, torch.randn(2, 40, 5)
    cells, at = planes.cells_on_planes(positions, 4), ((positions + 1) * 2).long()
    maxima, means = torch.zeros(2, 40, 5), torch.zeros(2, 3, 5, 4, 4)
    for b, n, (plane, axes) in product(range(2), range(40), enumerate(planes.AXES)):
        mates = features[b, (at[b][:, axes] == at[b, n][list(axes)]).all(1)]
        maxima[b, n] += mates.amax(0)
        means[b, plane, :, at[b, n, axes[0]], at[b, n, axes[1]]] = mates.mean(0)
    torch.testing.assert_close(planes.local_maxima(features, cells, 4), maxima)
    torch.testing.assert_close(planes.planes_of_points(features, cells, 4), means)

    grid = torch.randn(2, 5, 4, 4, 4)
    points = grid.flatten(2).mT, planes.cells_on_planes(cell_centres(4).expand(2, -1, -1), 4)
    torch.testing.assert_close(planes.planes_of_grid(grid, 4), planes.planes_of_points(*points, 4))
    slow = sum(
        F.grid_sample(means[:, n], 1.2 * positions[:, None, :, [v, u]], "bilinear", "border", False)
        for n, (u, v) in enumerate(planes.AXES)
    )
    torch.testing.assert_close(planes.sample_planes(means, 1.2 * positions), slow[:, :, 0].mT)


def test_a_block_is_pytorchs_multi_head_attention():
    torch.manual_seed(0)
    block, read, state = DecoderBlock(12, 3, 8), Tokeniser(5, 12, 3), torch.randn(12, 20)
    tokens = [read(code) for code in torch.randn(4, 5, 20)]
    keys, values = (torch.stack(each).permute(3, 1, 0, 2) for each in zip(*tokens, strict=True))
    query = block.query(state).T.reshape(20, 3, 1, -1)
    merged = state + F.scaled_dot_product_attention(query, keys, values).flatten(1).T
    torch.testing.assert_close(block(state, tokens), merged + block.feed_forward(merged))


@pytest.mark.parametrize("staged", [True, False])
def test_a_stage_reads_the_codes_so_far_through_several_keys(staged):
    decoder = model_of("voxels32/curriculum", staged_inputs=staged).decoder
    codes = [
        torch.randn(1, 9, each.linear.in_features, requires_grad=True) for each in decoder.codes
    ]
    stages = decoder(codes)
    for stage, logits in enumerate(stages):
        weights = [*codes, decoder.blocks[stage].query.weight]
        *of_codes, of_query = torch.autograd.grad(
            logits.sum(), weights, retain_graph=True, materialize_grads=True
        )
        assert [bool(each.any()) for each in of_codes] == [
            n <= stage + 1 or not staged for n in range(4)
        ]
        assert of_query.abs().max() > 1e-6  # a softmax over one key would ignore its query


def test_early_stages_count_less_and_the_ablation_not_at_all(store):
    weights = {}
    for name in ("curriculum", "curriculum-no-staged-losses"):
        model = model_of(f"voxels32/{name}", margin=0)
        batch = Batches(store.shapes, store.recipe, model.phases()[0].needs, 2, ("a",), False)[0]
        stages, inside = model.stages(batch)(batch["points"]), (batch["distance"] < 0).float()
        weights[name] = torch.tensor([model.settings.stage_weight**n for n in (2, 1, 0)])
        each = torch.stack([F.binary_cross_entropy_with_logits(s, inside) for s in stages])
        assert model.loss(batch)["loss"].item() == pytest.approx(
            (each @ weights[name]).item(), 1e-3
        )
    assert (weights["curriculum"].diff() > 0).all() and weights["curriculum"][0] > 0
    assert weights["curriculum-no-staged-losses"].tolist() == [0, 0, 1]


def test_the_last_stage_is_the_field(store):
    model, points = (
        model_of("points300/curriculum").eval(),
        np.float32([[0, 0.1, 0.2], [0.3, 0, 0]]),
    )
    first, _, last = (field(points) for field in stage_fields(model, store.shapes[0]))
    assert last.tolist() == field_for(model, store.shapes[0])(points).tolist() != first.tolist()


@pytest.mark.parametrize(
    ("row", "preset", "count"),
    [
        ("voxels32/ifnet", "paper", 2_954_049),
        ("voxels128/ifnet", "paper", 2_550_881),
        ("points300/ifnet", "paper", 2_550_881),
        ("points3000/ifnet", "paper", 2_550_881),
        ("voxels32/ifnet-published", "quick", 2_954_049),
    ],
)
def test_ifnet_has_its_published_size(row, preset, count):
    assert sum(weight.numel() for weight in model_of(row, preset).parameters()) == count


def test_the_published_ifnet_takes_no_speed_up(store, monkeypatch):
    settings = model_of("voxels32/ifnet-published", "quick").settings
    assert settings.schedule.model_dump(exclude_defaults=True) == {
        "steps": 640,
        "batch_size": 4,
        "learning_rate": 1e-4,
    }
    assert dict(settings.queries) == {"near": 1024, "wide": 1024, "cube": 0, "ball": 0}
    model, points, values = model_of("voxels32/ifnet-published").eval(), np.zeros((9, 3), "f4"), []
    for is_there in (True, False):
        monkeypatch.setattr(devices, "has_bfloat16", lambda device, answer=is_there: answer)
        values.append(field_for(model, store.shapes[0])(points))
    np.testing.assert_array_equal(*values)


@pytest.mark.parametrize("thickness", [0.02, 0.6])
def test_probes_estimate_the_iou_of_thin_and_thick_boxes(tmp_path, thickness):
    high = np.array([0.5, 0.3, thickness / 2])
    (shape,) = prepared_store(tmp_path, {"box": (box(-high, high), "test")}).shapes
    high += 0.75 / 48  # the truth's margin
    probes = Probes.of(shape)
    ious = probes.iou((high - np.abs(probes.points)).min(axis=1), (0, -0.03, -0.15))
    swollen = [np.prod(high) / np.prod(np.minimum(high + more, EXTENT)) for more in (0, 0.03, 0.15)]
    assert len(probes.points) < 3000
    np.testing.assert_allclose(ious, swollen, rtol=0.03)  # the sampling error is up to 2.5%
