"""Choose the level at which a model's surface is drawn, on seen-class validation shapes."""

from pathlib import Path

import numpy as np

from reconbench.data.store import Shape, Store
from reconbench.digests import random_stream
from reconbench.geometry.cameras import REACH
from reconbench.geometry.extraction import Region, remembering
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.nearest import both_ways
from reconbench.methods.base import Method
from reconbench.scoring.field_iou import Probes
from reconbench.stages.runner import Running
from reconbench.stages.trained import load_on_device
from reconbench.training.inference import field_for, mesh_at
from reconbench.training.model_files import save_model

SAMPLES = 3000
EMPTY_PENALTY = 2 * 3**0.5


def run(job: Running, index: Path, model: Path, resolution: int = 0, coarse: int = 0) -> None:
    """The level that does best on the task's first score wins: distance for images, or else IoU."""
    network, card = load_on_device(job, model)
    shapes = job.each(Store.open(index).sample("validation"))
    if network.task.is_posed:
        means = np.mean(
            [_distances(network, shape, resolution, coarse) for shape in shapes], axis=0
        )
        name, best = "distance", means.argmin()
    else:
        means = np.mean([_ious(network, shape) for shape in shapes], axis=0)
        name, best = "iou", means.argmax()
    for number, level in enumerate(network.levels):
        job.record.metrics(number, {"level": level, name: means[number]})
    save_model(job.output, network, card.model_copy(update={"level": network.levels[best]}))


def _ious(model: Method, shape: Shape) -> np.ndarray:
    probes = Probes.of(shape)
    return probes.iou(field_for(model, shape)(probes.points), model.levels)


def _distances(model: Method, shape: Shape, resolution: int, coarse: int) -> list[float]:
    field = remembering(field_for(model, shape), Region(REACH), resolution)
    truth = shape.surface().points[:SAMPLES]
    return [_distance(mesh_at(field, level, resolution, coarse), truth) for level in model.levels]


def _distance(mesh: Mesh, truth: np.ndarray) -> float:
    """Not the scorer's, so that editing a metric leaves models and meshes as they are."""
    if mesh.area == 0:
        return EMPTY_PENALTY
    points = mesh.sample(SAMPLES, random_stream("calibrate")).points
    return sum(distances.mean() for distances, _ in both_ways(points, truth))
