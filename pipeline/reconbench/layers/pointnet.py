"""The residual PointNet with which ONet and ConvONet read a cloud."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from reconbench.layers.precision import Float32


class LinearResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, outputs), nn.Linear(outputs, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.second(self.first(x.relu()).relu_())


class PointNet(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.embed = Float32(nn.Linear(3, 2 * width))
        self.blocks = nn.ModuleList(LinearResidual(2 * width, width) for _ in range(blocks))

    def forward(self, cloud: Tensor, pool: Callable[[Tensor], Tensor]) -> Tensor:
        """[B, N, 3] → [B, N, width]. `pool` gives each point a summary of its neighbours."""
        x = self.embed(cloud)
        for depth, block in enumerate(self.blocks):
            x = block(torch.cat([x, pool(x)], dim=-1) if depth else x)
        return x
