"""Voxels or points as the one-channel grid that a convolutional encoder reads."""

import torch
from torch import Tensor

from reconbench.data.batches import Batch
from reconbench.data.clouds import EXTENT
from reconbench.layers.grids import splat


def extent_of(inputs: Batch) -> float:
    """Half the side of the cube that the input's grid covers."""
    return 0.5 if "grid" in inputs else EXTENT


def rasterised(inputs: Batch, side: int, soft: bool) -> Tensor:
    """[B, 1, S, S, S]. Voxels stay as they are, and points go into `side`³ cells.

    A point sets its cell to 1 or, if `soft`, is shared among eight, which keeps its position.
    """
    if "grid" in inputs:
        return inputs["grid"][:, None].float()
    positions = inputs["cloud"] / EXTENT
    if not soft:
        positions = (((positions + 1) * (side / 2)).floor() + 0.5) * (2 / side) - 1
    counts = splat(positions, torch.ones_like(positions[..., 0]), side)
    return counts.tanh() if soft else (counts > 0.5).float()


def shrunk(grid: Tensor, side: int) -> Tensor:
    """The means of blocks of cells, if `grid` is finer than `side`; quicker than pooling."""
    factor = grid.shape[-1] // side
    if factor <= 1:
        return grid
    for axis in (2, 3, 4):
        grid = grid.unflatten(axis, (side, factor)).sum(axis + 1)
    return grid / factor**3
