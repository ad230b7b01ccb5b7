"""MarrNet's image-to-maps network: a ResNet, and decoders that mirror it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reconbench.layers.precision import Float32
from reconbench.layers.resnet import ResNet, ResNetSettings, residual_stage


class UNet(nn.Module):
    """[B, inputs, H, W] → [B, sum(outputs), H, W], with one decoder for each of `outputs`."""

    def __init__(self, settings: ResNetSettings, inputs: int, outputs: list[int]) -> None:
        super().__init__()
        self.encoder = ResNet(settings, inputs)
        self.decoders = nn.ModuleList(
            _Decoder(self.encoder.widths, settings.blocks, inputs, count) for count in outputs
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = self.encoder(x)
        maps = [decoder(x, skips) for decoder in self.decoders]
        return torch.cat(maps, dim=1) if len(maps) > 1 else maps[0]


class _Decoder(nn.Module):
    def __init__(self, widths: tuple[int, ...], blocks: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(nn.Conv2d(widths[n + 1], widths[n], 1) for n in (3, 2, 1))
        self.stages = nn.ModuleList(
            residual_stage(2 * widths[n], widths[n], blocks) for n in (3, 2, 1)
        )
        # The stages end at quarter size, and each cell then draws its own 4 × 4 pixels. It sees
        # them in the input too, so that outlines are sharp without slow full-size convolutions.
        hidden = 2 * widths[1]
        self.from_features = nn.Conv2d(widths[1], hidden, 3, padding=1)
        self.from_input = nn.Conv2d(inputs, hidden, 4, stride=4, bias=False)
        self.draw = nn.Sequential(
            nn.BatchNorm2d(hidden),
            nn.ReLU(inplace=True),
            Float32(nn.Conv2d(hidden, 16 * outputs, 1)),
        )

    def forward(self, source: Tensor, skips: list[Tensor]) -> Tensor:
        x = skips[-1]
        for narrow, stage, skip in zip(self.narrow, self.stages, skips[-2::-1], strict=True):
            x = F.interpolate(narrow(x), size=skip.shape[2:])
            x = stage(torch.cat([x, skip], dim=1))
        cells = self.draw(self.from_features(x) + self.from_input(source))
        # `pixel_shuffle`, in one copy from the channels-last layout instead of two.
        pixels = cells.unflatten(1, (-1, 4, 4)).permute(0, 1, 4, 2, 5, 3)
        return pixels.reshape(*pixels.shape[:2], *source.shape[2:])
