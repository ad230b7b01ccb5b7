"""Reading from and writing to feature grids at continuous positions.

A grid [B, C, X, Y, Z] covers -1..1 along each axis, holds its values at the cell centres, and is
zero outside. Positions are (x, y, z) in the same units.
"""

from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor


def cell_centres(side: int, device: torch.device | None = None) -> Tensor:
    """[side³, 3], in the order of a flattened grid."""
    axis = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    return torch.cartesian_prod(axis, axis, axis)


def sample_grid(grid: Tensor, positions: Tensor) -> Tensor:
    """Trilinear samples [B, N, C] of `grid` at `positions` [B, N, 3]."""
    with torch.autocast(grid.device.type, enabled=False):
        if grid.is_cuda:
            at = positions.flip(-1)[:, None, None]
            return F.grid_sample(grid.float(), at, align_corners=False).flatten(2).mT
        return summed_samples(grid.movedim(1, -1)[:, None], positions[:, :, None])


def summed_samples(grids: Tensor, positions: Tensor) -> Tensor:
    """On a CPU: grids [B, T, X, Y, Z, C], each at its own position [B, N, T, 3] → [B, N, C]."""
    return _cpu_kernels().Trilinear.apply(grids.float(), positions)


def sample_neighbourhood(grid: Tensor, positions: Tensor) -> Tensor:
    """[B, N, 27]: a one-channel grid at each position, and a cell away in every direction."""
    if not grid.is_cuda:
        return _cpu_kernels().neighbourhoods(grid[:, 0], positions)
    offsets = cell_centres(3, positions.device) * (3 / grid.shape[-1])
    taps = (positions[:, :, None] + offsets).flatten(1, 2)
    return sample_grid(grid, taps).reshape(*positions.shape[:2], -1)


def splat(positions: Tensor, amounts: Tensor, side: int) -> Tensor:
    """The transpose of sampling: spreads `amounts` [B, N] over a grid [B, 1, side, side, side].

    Differentiable in the positions as well as the amounts.
    """
    rows, weights = _corners(positions, side)
    grid = weights.new_zeros(len(positions) * side**3)
    grid = grid.index_add(0, rows.flatten(), (weights * amounts.reshape(-1, 1)).flatten())
    return grid.view(-1, 1, side, side, side)


def _cpu_kernels() -> ModuleType:
    from reconbench.layers import trilinear  # late, since planning has no use for Numba

    return trilinear


def _corners(positions: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Flat indices and weights, each [B·N, 8], of the cells around each position."""
    batch, count, _ = positions.shape
    # The long axis goes last, so that every operation below is vectorised along it.
    cells = (positions.reshape(-1, 3).T.contiguous() + 1) * (side / 2) - 0.5  # [3, B·N]
    below = cells.detach().floor()
    fraction = cells - below
    index = torch.stack([below, below + 1], dim=1)  # [3, 2, B·N]
    within = index.clamp(0, side - 1)
    wx, wy, wz = torch.stack([1 - fraction, fraction], dim=1) * (within == index)
    x, y, z = within.int()
    x = x + side * torch.arange(batch, dtype=x.dtype, device=x.device).repeat_interleave(count)
    rows = (x[:, None, None] * side + y[:, None]) * side + z
    weights = wx[:, None, None] * wy[:, None] * wz
    return rows.view(8, -1).T.contiguous(), weights.view(8, -1).T.contiguous()
