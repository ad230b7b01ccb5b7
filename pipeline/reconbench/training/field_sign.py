"""Testing whether a method's loss makes its field higher inside a shape, as meshing assumes."""

import torch
from torch import Tensor

from reconbench.data.batches import Batch
from reconbench.methods.base import Method, Phase

STEP_NORM = 1e-3  # of the change in the weights: small enough for the field to follow linearly
POINT_COUNT = 512  # at which a field is read when its labels are a grid


def measure_field_sign(model: Method, phase: Phase, batch: Batch) -> float:
    """Return about 1 if `phase` raises the field inside, about -1 if outside, and 0 if unknown.

    A few steps of training would show this only by chance. Instead, the weights move in the
    direction by which the gradient for labels that are all inside differs from that for labels
    that are all outside. The result is the field's mean change over its mean absolute change.
    """
    model.eval()
    trained = torch.nn.ModuleList(phase.trains).parameters()
    parameters = [tensor.requires_grad_() for tensor in trained if tensor.is_floating_point()]
    inside, outside = (
        _compute_gradients(phase, _relabel(batch, is_inside), parameters)
        for is_inside in (True, False)
    )
    directions = [first - second for first, second in zip(outside, inside, strict=True)]
    norm = torch.stack([direction.norm() for direction in directions]).norm()
    if not 0 < norm < torch.inf:  # the loss does not use the sign of the labels
        return 0
    points = batch.get("points", torch.rand(phase.schedule.batch_size, POINT_COUNT, 3) - 0.5)
    with torch.no_grad():
        before = model.field(batch)(points)
        originals = [parameter.clone() for parameter in parameters]
        for parameter, direction in zip(parameters, directions, strict=True):
            parameter += direction * (STEP_NORM / norm)
        change = model.field(batch)(points) - before
        for parameter, original in zip(parameters, originals, strict=True):
            parameter.copy_(original)
    return (change.mean() / change.abs().mean()).nan_to_num().item()


def _relabel(batch: Batch, is_inside: bool) -> Batch:
    labels = {}
    if "distance" in batch:
        labels["distance"] = batch["distance"].abs() * (-1 if is_inside else 1)
    if "inside" in batch:
        labels["inside"] = torch.full_like(batch["inside"], is_inside)
    return batch | labels


def _compute_gradients(phase: Phase, batch: Batch, parameters: list[Tensor]) -> tuple[Tensor, ...]:
    torch.manual_seed(0)  # a loss that draws random numbers gets the same for both labellings
    loss = phase.loss(batch)["loss"]
    if not loss.requires_grad:  # as when it skips shapes with no inside points
        return tuple(map(torch.zeros_like, parameters))
    return torch.autograd.grad(loss, parameters, materialize_grads=True)
