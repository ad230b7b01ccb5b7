"""A 256³ mesh from trained weights and a test shape's 32³ voxels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from skimage.measure import marching_cubes

from benchmarks.inputs import built
from benchmarks.stock_ifnet import StockIfNet
from benchmarks.timing import Case, Work, timed
from reconbench.data.store import Shape, Store
from reconbench.data.tasks import Task
from reconbench.planning.jobs import Job
from reconbench.planning.plan import Plan
from reconbench.training.devices import any_device, place
from reconbench.training.inference import field_for, mesh_at
from reconbench.training.model_files import load_model

TARGET = 100
SIDE, LEVEL = 256, 0.0
POINTS_PER_CALL = 2**13
MODELS = {"ifnet": ("IF-Net at quick", 4), "ifnet-published": ("IF-Net as published", 1)}


def cases() -> Iterator[Case]:
    index, *models = (job.output.absolute() for job in built(_jobs))
    for (title, count), model in zip(MODELS.values(), models, strict=True):
        shapes = Store.open(index).sample("test")[:count]
        baseline, ours = (partial(timed, partial(f, model, shapes)) for f in (_dense, _ours))
        compared = "share of the vertices that are over a cell from any of the other mesh"
        title = f"{title}, {count} shape{'s' * (count > 1)}"
        yield Case(title, baseline, ours, _differ, 0.02, compared)


def _jobs(plan: Plan) -> list[Job]:
    curves = (plan.runs[f"voxels32/{row} curve"][0].scores for row in MODELS)
    return [plan.data.index, *(next(j for j in c.needs if j.stage == "train") for c in curves)]


def _ours(path: Path, shapes: list[Shape]) -> Work:
    place(model := load_model(path)[0], any_device())
    fields = partial(map, partial(field_for, model), shapes)
    return lambda: [mesh_at(f, LEVEL, SIDE, SIDE // 4, Task.VOXELS32).vertices for f in fields()]


def _dense(path: Path, shapes: list[Shape]) -> Work:
    ours: Any = load_model(path)[0]
    model = StockIfNet(ours).eval().to(device := any_device())
    axis = (torch.arange(SIDE, device=device) + 0.5) / SIDE - 0.5
    nodes = torch.cartesian_prod(axis, axis, axis)[None]

    @torch.inference_mode()
    def vertices(shape: Shape) -> np.ndarray:
        grids = model.encode(torch.from_numpy(shape.voxels(32)[None]).to(device))
        logits = nodes.new_empty(SIDE**3)
        for part, points in zip(
            logits.split(POINTS_PER_CALL), nodes.split(POINTS_PER_CALL, 1), strict=True
        ):
            part.copy_(model.decode(grids, points)[0])
        values = np.pad(logits.view([SIDE] * 3).cpu().numpy(), 1, constant_values=-1e6)
        return (marching_cubes(values, LEVEL)[0] - 0.5) / SIDE - 0.5

    return lambda: list(map(vertices, shapes))


def _differ(theirs: list[np.ndarray], ours: list[np.ndarray]) -> float:
    """Ours also covers a margin around the unit cube, where the baseline's mesh is cut off."""
    shares = []
    for pair in zip(theirs, ours, strict=True):
        for points, others in (pair, pair[::-1]):
            within = points[np.abs(points).max(axis=1) < 0.5 - 1 / SIDE]
            shares.append(np.mean(cKDTree(others).query(within)[0] > 1 / SIDE))
    return float(max(shares))
