"""Features on the three axis planes, and the U-Net that ConvONet runs over them.

Planes are [B, 3, C, S, S]: each lacks the axis of its number, and covers -1..1 along the others.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reconbench.layers.grids import sample_grid

AXES = ((1, 2), (0, 2), (0, 1))


def cells_on_planes(positions: Tensor, side: int) -> Tensor:
    """[3, B·N]: for positions [B, N, 3], the rows in planes flattened to [B·3·S·S, C]."""
    cell = ((positions + 1) * (side / 2)).long().clamp(0, side - 1)
    first = 3 * torch.arange(len(cell), device=cell.device)[:, None]
    rows = [
        ((first + n) * side + cell[..., u]) * side + cell[..., v] for n, (u, v) in enumerate(AXES)
    ]
    return torch.stack(rows).flatten(1)


def local_maxima(features: Tensor, cells: Tensor, side: int) -> Tensor:
    """For each point [B, N, C], the maximum over those in its cell, summed over the planes."""
    batch, _, channels = features.shape
    table = features.new_zeros(batch * 3 * side**2, channels)
    rows = cells.view(-1, 1).expand(-1, channels)
    values = features.flatten(0, 1).repeat(3, 1)
    table = table.scatter_reduce(0, rows, values, "amax", include_self=False)
    return table.index_select(0, cells.flatten()).view(3, *features.shape).sum(0)


def planes_of_points(features: Tensor, cells: Tensor, side: int) -> Tensor:
    """The mean of the features [B, N, C] in each cell; 0 where there are none."""
    batch, _, channels = features.shape
    table, rows = features.new_zeros(batch * 3 * side**2, channels), cells.flatten()
    counts = torch.bincount(rows, minlength=len(table)).clamp(min=1)[:, None]
    means = table.index_add(0, rows, features.flatten(0, 1).repeat(3, 1)) / counts
    return means.view(batch, 3, side, side, channels).movedim(-1, 2)


def planes_of_grid(features: Tensor, side: int) -> Tensor:
    """The mean of a grid [B, C, X, Y, Z] along each axis."""
    rows = features.movedim(1, -1)  # as they lie in memory
    means = torch.stack([rows.mean(axis) for axis in (1, 2, 3)], dim=1).flatten(0, 1)
    return F.adaptive_avg_pool2d(means.movedim(-1, 1), side).unflatten(0, (-1, 3))


def sample_planes(planes: Tensor, positions: Tensor) -> Tensor:
    """[B, N, C]: bilinear samples, summed over the planes. Edge values carry on outwards."""
    last_centre = 1 - 1 / planes.shape[-1]
    within = positions.clamp(-last_centre, last_centre)
    # A plane is a grid that is one cell thick.
    flat = torch.stack([F.pad(within[..., axes], (0, 1)) for axes in AXES], dim=1)
    samples = sample_grid(planes.flatten(0, 1)[..., None], flat.flatten(0, 1))
    return samples.unflatten(0, (-1, 3)).sum(1)


class PlaneUNet(nn.Module):
    """One network for all three planes. It keeps their size and channels."""

    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _two_convolutions(*pair) for pair in pairwise((channels, *widths))
        )
        self.widen = nn.ModuleList(
            nn.ConvTranspose2d(inputs, outputs, 2, 2) for inputs, outputs in pairwise(widths[::-1])
        )
        self.up = nn.ModuleList(_two_convolutions(2 * width, width) for width in widths[-2::-1])
        self.output = nn.Conv2d(widths[0], channels, 1)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.xavier_normal_(module.weight)

    def forward(self, planes: Tensor) -> Tensor:
        x, skips = planes.flatten(0, 1).contiguous(memory_format=torch.channels_last), []
        for depth, level in enumerate(self.down):
            skips.append(x := level(F.max_pool2d(x, 2) if depth else x))
        for widen, level, skip in zip(self.widen, self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([widen(x), skip], dim=1))
        return self.output(x).view_as(planes)


def _two_convolutions(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
    )
