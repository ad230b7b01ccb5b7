"""From a model and its input to a mesh."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from reconbench.data.batches import Batch, input_of
from reconbench.data.clouds import USUAL_SCANNER, Scanner
from reconbench.data.store import Shape
from reconbench.data.tasks import Task
from reconbench.errors import UserError
from reconbench.geometry.cameras import REACH
from reconbench.geometry.extraction import Field, Region, extract_surface, sample_near_surface
from reconbench.geometry.mesh import Mesh
from reconbench.methods.base import Method, PointField
from reconbench.training.devices import mixed_precision, move

BEST_GUESS_VOLUME = 0.0015  # about that of a rod of length 1 and width 0.04
LEVEL_LOWERED_WARNING = (
    "the field never reaches the model's surface level, so the level was lowered and the mesh "
    "only surrounds the field's highest values"
)
POINTS_PER_CALL = {"cpu": 4096, "cuda": 131_072}  # on a CPU, few enough to stay in cache


def field_for(model: Method, shape: Shape, scanner: Scanner = USUAL_SCANNER) -> Field:
    """The model's answer to a shape's test input."""
    return field_of(model, input_of(shape, model.is_oracle, model.task, scanner))


def field_of(model: Method, inputs: Batch) -> Field:
    """Runs the encoder once, on a batch of one."""
    return _on_arrays(model, model.field, inputs)


def stage_fields(model: Method, shape: Shape) -> list[Field]:
    """As `field_for`, after each stage of the model."""
    stages = _on_arrays(model, model.stages, input_of(shape, model.is_oracle, model.task))

    def field(stage: int, points: np.ndarray) -> np.ndarray:
        return stages(points)[stage]

    return [partial(field, stage) for stage in range(len(stages(np.zeros((1, 3), np.float32))))]


def _on_arrays(model: Method, encode: Callable[[Batch], PointField], inputs: Batch) -> Field:
    device = next(model.parameters()).device
    with torch.inference_mode(), mixed_precision(device):
        query = encode(move(inputs, device))

    def field(points: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), mixed_precision(device):
            given, most = torch.from_numpy(points).to(device)[None], POINTS_PER_CALL[device.type]
            values = torch.empty(0)
            # Into one array: small results, kept between large temporaries, fragment the heap.
            for first in range(0, max(len(points), 1), most):
                part = query(chunk := given[:, first : first + most])
                if part.shape[-2:] != chunk.shape[:2]:
                    raise UserError(
                        "a method's field must turn points [B, N, 3] into values [B, N]"
                    )
                if not first:
                    values = torch.empty(*part.shape[:-1], len(points), device=device)
                values[..., first : first + most] = part
            return values.squeeze(-2).cpu().numpy()

    return field


def mesh_at(
    field: Field, level: float, resolution: int, coarse: int, task: Task = Task.IMAGE
) -> Mesh:
    """The surface at `level` or, if the field never gets there, around its highest values.

    Every input shows something. Without this, one thin shape in a hundred would force a level
    low enough to swell all the others.

    The cells are counted across the ball that a posed shape can reach, or else per unit.
    """
    region = Region(REACH)
    if not task.is_posed:
        # A coarse cell of margin all round. Nodes at the centres of the cells of the unit cube
        # lose nothing of an input that has the same resolution.
        region = Region(0.5 + 1 / coarse, centre=0.5 / resolution, is_ball=False)
        resolution, coarse = resolution + 2 * resolution // coarse, coarse + 2
    mesh = extract_surface(lambda points: field(points) - level, region, resolution, coarse)
    if len(mesh.faces):
        return mesh
    values = np.sort(sample_near_surface(field, region, coarse, coarse), axis=None)
    lowered = values[-1 - math.ceil(BEST_GUESS_VOLUME / (2 * region.reach / coarse) ** 3)]
    mesh = extract_surface(lambda points: field(points) - lowered, region, resolution, coarse)
    return replace(mesh, warnings=(LEVEL_LOWERED_WARNING,)) if len(mesh.faces) else mesh
