"""Trilinear sampling on a CPU, where gathering whole rows of channels beats `grid_sample`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reconbench.geometry.compilation import compile_kernel

_kernel = compile_kernel(fastmath={"contract"})


class Trilinear(torch.autograd.Function):
    """T grids [B, T, X, Y, Z, C], each read at its own position [B, N, T, 3] → the sum [B, N, C].

    No gradient reaches the positions.
    """

    @staticmethod
    def forward(context: Any, grids: Tensor, positions: Tensor) -> Tensor:
        if positions.requires_grad:
            raise ValueError("sampling is not differentiable in the positions")
        context.positions, context.shape = positions.contiguous(), grids.shape
        samples = grids.new_empty(*positions.shape[:2], grids.shape[-1])
        _gather(grids.detach().contiguous().numpy(), context.positions.numpy(), samples.numpy())
        return samples

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        grids = gradient.new_zeros(context.shape)
        _scatter(grids.numpy(), context.positions.numpy(), gradient.contiguous().numpy())
        return grids, None


def neighbourhoods(grids: Tensor, positions: Tensor) -> Tensor:
    """[B, S, S, S] and [B, N, 3] → [B, N, 27] samples a cell apart, with no gradients."""
    samples = positions.new_empty(*positions.shape[:2], 27)
    _gather_around(grids.contiguous().numpy(), positions.contiguous().numpy(), samples.numpy())
    return samples


@_kernel
def _gather_around(grids: np.ndarray, positions: np.ndarray, samples: np.ndarray) -> None:
    """The 27 share their weights, so one 4³ block is interpolated along each axis in turn."""
    side, block = grids.shape[1], np.zeros(64, np.float32)
    for b in range(len(grids)):
        for n in range(positions.shape[1]):
            x, u = _cell_below(positions[b, n, 0], side)
            y, v = _cell_below(positions[b, n, 1], side)
            z, w = _cell_below(positions[b, n, 2], side)
            block[:] = 0
            for i in range(max(1 - x, 0), min(side + 1 - x, 4)):
                for j in range(max(1 - y, 0), min(side + 1 - y, 4)):
                    line = grids[b, x + i - 1, y + j - 1]
                    for k in range(max(1 - z, 0), min(side + 1 - z, 4)):
                        block[16 * i + 4 * j + k] = line[z + k - 1]
            for at in range(48):
                block[at] += u * (block[at + 16] - block[at])
            for at in range(44):
                block[at] += v * (block[at + 4] - block[at])
            for tap in range(27):
                at = 16 * (tap // 9) + 4 * (tap // 3 % 3) + tap % 3
                samples[b, n, tap] = block[at] + w * (block[at + 1] - block[at])


@_kernel
def _gather(grids: np.ndarray, positions: np.ndarray, samples: np.ndarray) -> None:
    channels = grids.shape[-1]
    for b in range(len(grids)):
        cells = grids[b].reshape(grids.shape[1], -1, channels)
        for n in range(positions.shape[1]):
            for t in range(len(cells)):
                rows, weights = _corners(positions[b, n, t], grids.shape[2:5])
                for c in range(channels):
                    total = samples[b, n, c] if t else np.float32(0)
                    for k in range(8):
                        total += weights[k] * cells[t, rows[k], c]
                    samples[b, n, c] = total


@_kernel
def _scatter(grids: np.ndarray, positions: np.ndarray, samples: np.ndarray) -> None:
    channels = grids.shape[-1]
    for b in range(len(grids)):
        cells = grids[b].reshape(grids.shape[1], -1, channels)
        for n in range(positions.shape[1]):
            for t in range(len(cells)):
                rows, weights = _corners(positions[b, n, t], grids.shape[2:5])
                for k in range(8):
                    row, weight = rows[k], weights[k]
                    if weight != 0:
                        for c in range(channels):
                            cells[t, row, c] += weight * samples[b, n, c]


@compile_kernel(inline="always")
def _corners(position: np.ndarray, sides: tuple[int, int, int]) -> tuple[tuple, tuple]:
    """The flat indices and the weights of the eight cells around a position."""
    x, x1, a, a1 = _along_axis(position[0], sides[0], sides[1] * sides[2])
    y, y1, b, b1 = _along_axis(position[1], sides[1], sides[2])
    z, z1, c, c1 = _along_axis(position[2], sides[2], 1)
    r0, r1, r2, r3 = x + y, x + y1, x1 + y, x1 + y1
    w0, w1, w2, w3 = a * b, a * b1, a1 * b, a1 * b1
    rows = r0 + z, r0 + z1, r1 + z, r1 + z1, r2 + z, r2 + z1, r3 + z, r3 + z1
    return rows, (w0 * c, w0 * c1, w1 * c, w1 * c1, w2 * c, w2 * c1, w3 * c, w3 * c1)


@compile_kernel(fastmath=False)
def _along_axis(position: float, side: int, stride: int) -> tuple:
    """The offsets of the two nearest cells, and their weights, which are 0 beyond the grid."""
    first, share = _cell_below(position, side)
    return (
        np.uint64(min(max(first, 0), side - 1) * stride),
        np.uint64(min(max(first + 1, 0), side - 1) * stride),
        (np.float32(1) - share) * np.float32(0 <= first < side),
        share * np.float32(-1 <= first < side - 1),
    )


@compile_kernel(fastmath=False)
def _cell_below(position: float, side: int) -> tuple[int, float]:
    """The last cell whose centre is not above a position, and how far it is on to the next."""
    cell = (position + np.float32(1)) * np.float32(side / 2) - np.float32(0.5)
    below = np.floor(cell)
    is_near = -3 <= below <= side + 1  # which a position that is not a number never is
    return int(below) if is_near else -3, cell - below
