"""IF-Net in stock float32 PyTorch, with the weights of one of ours."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reconbench.methods.ifnet import IfNet


class StockIfNet(nn.Module):
    def __init__(self, ours: IfNet) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(*map(_stock, level.children())) for level in ours.encoder.levels
        )
        self.decoder = nn.Sequential(*map(_stock, ours.decoder))
        axes = torch.eye(3) * ours.settings.displacement
        self.offsets = nn.Buffer(torch.cat([torch.zeros(1, 3), axes, -axes]))
        self.displaces_features = ours.settings.displace_features

    def encode(self, voxels: Tensor) -> list[Tensor]:
        grids = [voxels[:, None].float()]
        for depth, level in enumerate(self.levels):
            grids.append(level(F.max_pool3d(grids[-1], 2) if depth else grids[-1]))
        return grids

    def decode(self, grids: list[Tensor], points: Tensor) -> Tensor:
        """[B, N, 3] in ±0.5 → logits [B, N]."""
        taps = (2 * points[:, None, :, None] + self.offsets).flip(-1)  # [B, 1, N, 7, 3]
        features = []
        for depth, grid in enumerate(grids):
            at = taps if self.displaces_features or not depth else taps[:, :, :, :1]
            samples = F.grid_sample(grid, at, align_corners=False)  # [B, C, 1, N, taps]
            features.append(samples[:, :, 0].permute(0, 2, 3, 1).flatten(2))
        return self.decoder(torch.cat(features, dim=-1))


def _stock(layer: nn.Module) -> nn.Module:
    layer = copy.deepcopy(getattr(layer, "layer", layer))
    if isinstance(layer, nn.Conv3d):
        layer.__class__ = nn.Conv3d
    return layer
