"""One step of IF-Net at its published size: forward, backward and Adam."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.stock_ifnet import StockIfNet
from benchmarks.timing import Case, Work, timed
from reconbench.data.batches import Batch
from reconbench.geometry.cameras import Camera
from reconbench.geometry.solid import solidify
from reconbench.methods.ifnet import IfNet, IfNetSettings
from reconbench.training.devices import any_device, describe, mixed_precision, move, place
from reconbench.training.optimisers import Optimiser

TARGET = 3
SHAPES, CHECKED_STEPS = 4, 2


def cases() -> Iterator[Case]:
    for count in (2048, 50_000):
        title = f"{SHAPES} × {count:,} points, {describe(any_device())}"
        baseline, ours = (partial(timed, partial(side, count)) for side in (_stock, _ours))
        compared = "the loss before and after a step, as a share"
        yield Case(title, baseline, ours, _differ, 0.02, compared)


def _start(count: int) -> tuple[IfNet, Batch]:
    random, parts = np.random.default_rng(0), []
    for mesh in inputs.pieces(SHAPES):
        solid, sigmas = solidify(mesh, 64), random.choice([0.01, 0.1], (count, 1))
        points = random.normal(mesh.sample(count, random).points, sigmas).astype(np.float32)
        parts.append((solid.voxels(32), points, solid.signed_distance(points)))
    tensors = (torch.from_numpy(np.stack(each)) for each in zip(*parts, strict=True))
    torch.manual_seed(0)
    batch = dict(zip(("grid", "points", "distance"), tensors, strict=True))
    return IfNet(IfNetSettings(), Camera(32)), move(batch, any_device())


def _stock(count: int) -> Work:
    ours, batch = _start(count)
    model, losses = StockIfNet(ours).to(any_device()), []
    optimiser = torch.optim.Adam(model.parameters(), ours.settings.schedule.learning_rate)

    def step() -> list[float]:
        logits = model.decode(model.encode(batch["grid"]), batch["points"])
        inside = (batch["distance"] < 0).float()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, inside)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        return losses

    step()
    return step


def _ours(count: int) -> Work:
    model, batch = _start(count)
    place(model, device := any_device())
    optimiser, losses = Optimiser(phase := model.phases()[0], 100), list[float]()

    def step() -> list[float]:
        with mixed_precision(device):
            loss = phase.loss(batch)["loss"]
        optimiser.minimise(loss, len(losses))
        losses.append(loss.item())
        return losses

    step()
    return step


def _differ(theirs: list[float], ours: list[float]) -> float:
    return float(np.abs(np.divide(ours[:CHECKED_STEPS], theirs[:CHECKED_STEPS]) - 1).max())
