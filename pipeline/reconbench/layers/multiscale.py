"""IF-Net's encoder: feature grids at several scales, read at the query points."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reconbench.layers.grids import sample_grid, summed_samples
from reconbench.layers.precision import Float32
from reconbench.layers.strided import Halving

SMALL_GRID = 16  # cells a side


class MultiScaleEncoder(nn.Module):
    """Each level is 3³ convolutions with ReLU, then batch norm; max-pooling lies between levels."""

    def __init__(self, inputs: int, levels: tuple[tuple[int, ...], ...], stride: int = 1) -> None:
        super().__init__()
        self.widths = [inputs, *(level[-1] for level in levels)]
        self.levels = nn.ModuleList()
        for widths in levels:
            level = nn.Sequential()
            for width in widths:
                is_halving = stride == 2
                level.append(
                    Halving(inputs, width) if is_halving else nn.Conv3d(inputs, width, 3, 1, 1)
                )
                level.append(nn.ReLU(inplace=True))
                inputs, stride = width, 1
            self.levels.append(level.append(nn.BatchNorm3d(inputs)))

    def forward(self, grid: Tensor) -> list[Tensor]:
        """The input and every level's output, with `self.widths` channels."""
        grids = [grid]
        for depth, level in enumerate(self.levels):
            grids.append(level(F.max_pool3d(grids[-1], 2) if depth else grid))
        return grids


def aligned_features(grids: list[Tensor], positions: Tensor, displacement: float) -> list[Tensor]:
    """Per grid, [B, N, C × taps]: at each position, and at any ±displacement on each axis."""
    taps = _taps(positions, displacement).flatten(1, 2)
    return [sample_grid(grid, taps).reshape(*positions.shape[:2], -1) for grid in grids]


class AlignedDecoder:
    """A `point_mlp` on the aligned features of some grids, each with its own displacement.

    Sampling is linear, so a grid's share of the first layer can be applied to its cells, and the
    result sampled. On a CPU that is quicker for a small, wide grid, once it has been asked about
    more points than it has cells.
    """

    def __init__(self, mlp: nn.Sequential, grids: list[Tensor], displacements: list[float]) -> None:
        self.mlp, self.grids, self.displacements = mlp, grids, displacements
        self.asked = 0
        self.projected: dict[int, Tensor] = {}  # by the grid's number

    def __call__(self, positions: Tensor, *more: Tensor) -> Tensor:
        """[B, N, 3], and any further features [B, N, C] → [B, N]."""
        self.asked += positions.shape[1]
        early = [n for n, grid in enumerate(self.grids) if self._is_worth_projecting(grid)]
        if not early:
            return self.mlp(torch.cat([*self._features(positions, early), *more], dim=-1))

        # Points in one cell read the same long rows, which then stay in cache.
        x, y, z = (positions * (SMALL_GRID / 2)).floor().unbind(-1)
        order = ((x * 64 + y) * 64 + z).argsort(dim=1)
        positions, *rest = (each.take_along_dim(order[..., None], 1) for each in (positions, *more))
        first = cast(nn.Linear, self.mlp[0])
        widths = [
            grid.shape[1] * (7 if displacement else 1)
            for grid, displacement in zip(self.grids, self.displacements, strict=True)
        ]
        weights = first.weight.split([*widths, first.in_features - sum(widths)], dim=1)
        hidden = F.linear(
            torch.cat([*self._features(positions, early), *rest], dim=-1),
            torch.cat([each for n, each in enumerate(weights) if n not in early], dim=1),
            first.bias,
        )
        for n in early:
            if n not in self.projected:
                self.projected[n] = _projected(self.grids[n], weights[n])
            hidden += summed_samples(self.projected[n], _taps(positions, self.displacements[n]))
        return self.mlp[1:](hidden).take_along_dim(order.argsort(dim=1), 1)

    def _is_worth_projecting(self, grid: Tensor) -> bool:
        channels, side = grid.shape[1:3]
        return grid.is_cpu and channels >= 64 and side <= SMALL_GRID and self.asked >= 2 * side**3

    def _features(self, positions: Tensor, left_out: list[int]) -> list[Tensor]:
        return [
            aligned_features([grid], positions, self.displacements[n])[0]
            for n, grid in enumerate(self.grids)
            if n not in left_out
        ]


def _projected(grid: Tensor, weight: Tensor) -> Tensor:
    """[B, C, X, Y, Z] and [H, taps × C] → [B, taps, X, Y, Z, H]."""
    by_tap = weight.unflatten(1, (-1, grid.shape[1])).permute(1, 2, 0)
    return (grid.flatten(2).mT[:, None] @ by_tap).unflatten(2, grid.shape[2:]).float()


def _taps(positions: Tensor, displacement: float) -> Tensor:
    """[B, N, 3] → [B, N, 7 or 1, 3]."""
    if not displacement:
        return positions[:, :, None]
    axes = torch.eye(3, device=positions.device) * displacement
    return positions[:, :, None] + torch.cat([axes[:1] * 0, axes, -axes])


def point_mlp(inputs: int, widths: tuple[int, ...]) -> nn.Sequential:
    """[B, N, inputs] → [B, N], through ReLU layers."""
    layers = nn.Sequential()
    for width in widths:
        layers.extend([nn.Linear(inputs, width), nn.ReLU(inplace=True)])
        inputs = width
    return layers.extend([Float32(nn.Linear(inputs, 1)), nn.Flatten(1)])
