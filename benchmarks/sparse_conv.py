"""X-NeRF's network, forward and backward, with its kernel maps made anew each time."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.timing import Case, Work, timed
from reconbench.data.scenes.furnished import furnish
from reconbench.data.scenes.patches import input_of
from reconbench.layers.sparse import check_engine
from reconbench.planning.config import read_settings
from reconbench.planning.experiments import ROWS
from reconbench.training.devices import describe, mixed_precision
from reconbench.training.model_files import build

TARGET = 2
CPU = torch.device("cpu")  # MinkowskiEngine is built for nothing else
SIZES = {"published widths": ("paper", 0.024), "quick's widths": ("quick", 0.008)}


def cases() -> Iterator[Case]:
    check_engine("minkowski")
    for title, (preset, voxel) in SIZES.items():
        baseline, ours = (
            partial(timed, partial(_side, engine, preset, voxel))
            for engine in ("minkowski", "torch")
        )
        title = f"{title}, {1000 * voxel:g} mm voxels, {describe(CPU)}"
        compared = "the output's mean square, or the gradient's norm, as a share"
        yield Case(title, baseline, ours, _differ, 0.03, compared)


def _side(engine: str, preset: str, voxel: float) -> Work:
    settings = read_settings({"preset": preset, "dataset": "synthetic"}, Path())
    own = settings.of_row(ROWS["scenes/xnerf"], {"voxel": voxel, "head_start": False})
    torch.manual_seed(0)
    model: Any = build("xnerf", own.model_dump(), None)
    model.engine, weights = engine, list(model.parameters())
    cloud = input_of(furnish(inputs.pieces(3), 640, np.random.default_rng(0)).given("test"), voxel)

    def forward_and_backward() -> list[float]:
        with mixed_precision(CPU) if engine == "torch" else nullcontext():
            loss = torch.stack([f.values.square().mean() for f in model.radiance(cloud)]).sum()
        gradients = torch.autograd.grad(loss, weights)
        return [loss.item(), torch.nn.utils.get_total_norm(gradients).item()]

    return forward_and_backward


def _differ(theirs: list[float], ours: list[float]) -> float:
    return float(np.abs(np.divide(ours, theirs) - 1).max())
