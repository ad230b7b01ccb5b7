"""Voxel grids in the viewer's frame, as targets and as predictions."""

from collections.abc import Callable
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from reconbench.geometry.cameras import REACH
from reconbench.layers.grids import sample_grid


def closeness(points: Tensor, present: Tensor, side: int) -> Tensor:
    """A grid of 1 less the mean distance, in cells, from a cell's centre to its points.

    Cells with no point are 0. `present` [B, N] says which of `points` [B, N, 3] count.
    """
    position = (points / REACH + 1) * (side / 2)
    cell = position.floor().clamp(0, side - 1)
    x, y, z = cell.long().unbind(-1)
    index, weight = (x * side + y) * side + z, present.float()
    nearness = (1 - (position - cell - 0.5).norm(dim=-1)).clamp(min=0)
    empty = points.new_zeros(len(points), side**3)
    total, count = (empty.scatter_add(1, index, each) for each in (nearness * weight, weight))
    return (total / count.clamp(min=1)).view(-1, 1, side, side, side)


def soft_voxels(inside: Tensor, surface: Tensor) -> Tensor:
    """A target in 0..1, from the cells [B, 1, S, S, S] whose centres are inside, and the surface.

    Cells that the surface crosses get soft values, above 0.5 if the centre is inside. Hard ones
    would lose every part thinner than a cell, or else swell the shape by half a cell.
    """
    touched = closeness(surface, torch.ones_like(surface[..., 0]), inside.shape[-1])
    # A flat surface through a cell's centre has a closeness of about 0.6.
    share = (touched / 0.6).clamp(max=1) / 2
    return (inside.float() - share).abs_()


def eroded(grid: Tensor, cells: int) -> Tensor:
    """The minimum over each cell's neighbours, `cells` deep; quicker than pooling."""
    side = grid.shape[-1]
    grid = F.pad(grid, (cells,) * 6)
    for axis in (2, 3, 4):
        grid = reduce(torch.minimum, (grid.narrow(axis, at, side) for at in range(2 * cells + 1)))
    return grid


def filled(probability: Tensor) -> Tensor:
    """Fills what a shell hides along all six axis directions, or its inner wall would be meshed."""
    sweeps = [probability.cummax(axis).values for axis in (2, 3, 4)]
    sweeps += [probability.flip(axis).cummax(axis).values.flip(axis) for axis in (2, 3, 4)]
    return torch.stack(sweeps).amin(0)


def field_of_voxels(probability: Tensor) -> Callable[[Tensor], Tensor]:
    """Interpolates [B, 1, side, side, side] at points [B, N, 3]."""
    return lambda points: sample_grid(probability, points / REACH)[..., 0]
