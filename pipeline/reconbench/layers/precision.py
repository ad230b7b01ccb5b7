"""Keeping coordinates and outputs out of mixed precision."""

import torch
from torch import Tensor, nn


class Float32(nn.Module):
    """Runs a layer in float32. bfloat16 has 8 bits: steps of 0.004 in a position or a depth."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.layer(x.float())
