import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import DEVICES, RECIPE, model_of, prepared_store, sphere, trainer_of
from reconbench.data.batches import Batches, input_of
from reconbench.geometry.nearest import nearest
from reconbench.planning.experiments import REFERENCES, ROWS
from reconbench.training import devices
from reconbench.training.devices import mixed_precision, move, place
from reconbench.training.inference import field_for, field_of, mesh_at
from reconbench.training.optimisers import Optimiser

IMAGE_ROWS = [key for key in ROWS if "/" not in key and key not in REFERENCES]
# Each encoder and decoder once; the other rows differ from these in numbers alone.
COMPLETION_ROWS = [
    f"{task}/{name}"
    for task in ("voxels32", "points300")
    for name in ("onet", "convonet", "ifnet", "curriculum")
]
TRAINED = [*IMAGE_ROWS, *COMPLETION_ROWS, "voxels32/curriculum-mlp"]
# The encoder that IF-Net and the curriculum have for points is GIN's, and as slow to test.
PUBLISHED = [key for key in TRAINED if not re.search(r"-|points.*(ifnet|curriculum)", key)]


@pytest.fixture(scope="module")
def few(store):
    """Three shapes with one view each."""
    return replace(store, recipe=store.recipe.model_copy(update={"views": 1}))


@pytest.fixture(scope="module")
def sketch(few, tmp_path_factory):
    trainer_of(
        model := model_of("sketch"), few, tmp_path_factory.mktemp("sketch"), budget=4
    ).train()
    return model


def chamfer(mesh, shape, task):
    ours, truth = mesh.sample(3000, np.random.default_rng(0)).points, shape.surface(task).points
    return nearest(ours, truth)[0].mean() + nearest(truth, ours)[0].mean()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in TRAINED if name != "gin-no-back-depth"])
def test_each_method_can_overfit_a_few_shapes(few, sketch, tmp_path, name, device):
    model, shapes = model_of(name), few.split("train")
    if hasattr(model, "sketch"):
        model.sketch.load_state_dict(sketch.state_dict())
    budget = 8 if name == "onet" else 4  # one global code needs longer for the thin lamp
    trainer_of(model, few, tmp_path, budget=budget, device=torch.device(device)).train()
    for shape in shapes:
        field = field_for(model, shape)
        mesh = mesh_at(field, model.levels[len(model.levels) // 2], 32, 16, model.task)
        distances = {other.id: chamfer(mesh, other, model.task) for other in shapes}
        # One blob for all three would be about as far from each.
        assert distances.pop(shape.id) < min(0.1, 0.6 * min(distances.values()))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    recipe = RECIPE.model_copy(update={"image_size": 256, "views": 1})
    return prepared_store(tmp_path_factory.mktemp("large"), {"a": (sphere(1, 2), "train")}, recipe)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PUBLISHED)
def test_each_method_takes_a_step_at_its_published_size(large, name, device):
    model, device = model_of(name, "paper", size=256), torch.device(device)
    place(model, device)
    phase = model.phases()[-1]
    size = 1 if name in ("gin", "genre") or "/" in name else 2  # as few as batch norm allows
    batch = Batches(large.shapes, large.recipe, phase.needs, size, ("a",), False)[0]
    if name == "genre":  # the batch norm of its single-cell code needs two samples
        model.refiner.middle.down.eval()
    model.requires_grad_(False)
    weights = [each for module in phase.trains for each in module.requires_grad_().parameters()]
    before = weights[-1].clone()
    with mixed_precision(device):
        loss = phase.loss(move(batch, device))["loss"]
    Optimiser(phase, 1).minimise(loss, 0)
    assert loss.isfinite() and all(each.isfinite().all() for each in weights)
    assert not torch.equal(weights[-1], before)


@pytest.mark.parametrize("name", TRAINED)
def test_each_method_trains_and_predicts_in_mixed_precision(store, tmp_path, monkeypatch, name):
    model = model_of(name)
    inputs = input_of(store.shapes[0], with_pose=True, task=model.task)
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 3)).astype("f4")
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    trainer_of(model, store, tmp_path, budget=0.05).train()
    mixed = field_of(model, inputs)(points)
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    expected = field_of(model, inputs)(points)
    # One rounding to bfloat16 is off by up to 2⁻⁸ of the value. Over a whole network the error was
    # at most 2.5 such units of the largest output, and it varies with the CPU's kernels.
    assert 0 < np.abs(mixed - expected).max() < 4 * 2**-8 * np.abs(expected).max()


def test_gins_shape_network_is_if_nets():
    shape = model_of("gin", "paper").shape
    assert shape.decoder[0].in_features == 2583
    assert sum(weight.numel() for weight in shape.parameters()) == 2_550_881


@pytest.mark.parametrize("ray_features", [False, True])
def test_the_shape_loss_reaches_both_depths(store, ray_features):
    model = model_of("gin", ray_features=ray_features)
    batch = Batches(store.shapes, store.recipe, model.phases()[0].needs, 2, ("a",), False)[0]
    depths = [batch[name].requires_grad_() for name in ("front", "back")]
    gradients = torch.autograd.grad(model.loss_on_given_depth(batch)["loss"], depths)
    assert all((each[batch["mask"] > 0.5] != 0).float().mean() > 0.9 for each in gradients)


@pytest.mark.parametrize("name", TRAINED)
def test_a_field_needs_only_the_input_and_answers_each_point_alone(store, name):
    model, points = model_of(name).eval(), torch.rand(1, 40, 3) - 0.5
    assert model.is_oracle == (name == "gin-object-centred")
    field = model.field(input_of(store.shapes[0], model.is_oracle, model.task))
    torch.testing.assert_close(field(points)[:, :5], field(points[:, :5]))


@pytest.mark.parametrize(
    ("supervision", "changed", "labels"),
    [
        ("depth", {"sketch"}, "maps"),
        ("shape", {"shape"}, "queries"),
        ("both", {"sketch", "shape"}, ""),
    ],
)
def test_few_shot_tuning_reads_and_trains_only_what_its_labels_allow(
    store, tmp_path, supervision, changed, labels
):
    model = model_of(
        "gin-few-shot", **model_of("gin").settings.model_dump(), supervision=supervision
    )
    before = {name: value.clone() for name, value in model.state_dict().items()}
    (phase,) = model.phases()
    assert phase.needs.maps == (() if labels == "queries" else ("mask", "front", "back"))
    assert bool(phase.needs.queries) == (labels != "maps")
    trainer_of(model, store, tmp_path).train()
    moved = [name for name, value in model.state_dict().items() if not value.equal(before[name])]
    assert {name.split(".")[0] for name in moved} == changed
