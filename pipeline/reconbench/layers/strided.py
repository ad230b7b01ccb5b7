"""4³ convolutions that halve or double a grid, keeping it centred on the same space.

With only a few channels on the fine side, a CPU's kernels leave most of each vector empty. The same
sum is then done as a 2³ convolution on the coarse grid, with each block of eight cells as channels.
"""

import torch.nn.functional as F
from torch import Tensor, nn

FEW_CHANNELS = 8


class Halving(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        # It is the gradient of the input that is slow.
        if not (x.is_cpu and x.requires_grad and self.in_channels <= FEW_CHANNELS):
            return super().forward(x)
        return F.conv3d(_in_blocks(F.pad(x, (1,) * 6)), _in_blocks(self.weight), self.bias)


class Doubling(nn.ConvTranspose3d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not (x.is_cpu and self.out_channels <= FEW_CHANNELS) or self.bias is None:
            return super().forward(x)
        weight = _in_blocks(self.weight).transpose(0, 1).flip(2, 3, 4)
        blocks = F.conv3d(x, weight, self.bias.repeat(8), padding=1).movedim(1, -1)
        cells = blocks.unflatten(-1, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
        fine = cells.reshape(len(x), *(2 * side for side in blocks.shape[1:4]), -1)
        return fine[:, 1:-1, 1:-1, 1:-1].contiguous().movedim(-1, 1)


def _in_blocks(x: Tensor) -> Tensor:
    """[B, C, 2X, 2Y, 2Z] → [B, 8C, X, Y, Z], channels-last."""
    batch, channels, *sides = x.shape
    split = x.reshape(batch, channels, *(n for side in sides for n in (side // 2, 2)))
    return split.permute(0, 2, 4, 6, 3, 5, 7, 1).flatten(4).movedim(-1, 1)
