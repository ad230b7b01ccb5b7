"""ResNet-18, at any width, with the parameter names of the published ImageNet weights."""

from itertools import pairwise

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from reconbench.layers.pretrained import Pretrained
from reconbench.options import Options


class ResNetSettings(Options):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (64, 128, 256, 512)
    blocks: PositiveInt = 2  # per stage
    pretrained: str | None = None  # a repository on the model hub, or a .safetensors file


IMAGENET_RESNET = ResNetSettings(pretrained="timm/resnet18.tv_in1k")  # torchvision's weights


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != outputs:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (change + self.downsample(x)).relu_()


def residual_stage(inputs: int, outputs: int, blocks: int, stride: int = 1) -> nn.Sequential:
    rest = (Residual(outputs, outputs) for _ in range(blocks - 1))
    return nn.Sequential(Residual(inputs, outputs, stride), *rest)


class ResNet(Pretrained):
    def __init__(self, settings: ResNetSettings, inputs: int = 3) -> None:
        super().__init__(settings.pretrained)
        self.widths = (settings.widths[0], *settings.widths)  # the stem, then the four stages
        self.conv1 = nn.Conv2d(inputs, self.widths[0], 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(self.widths[0])
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            residual_stage(before, after, settings.blocks, stride=2 if stage else 1)
            for stage, (before, after) in enumerate(pairwise(self.widths))
        )

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        """Load `weights`, except a `conv1` for RGB if this network's input is not RGB."""
        stem = weights.get("conv1.weight")
        if self.conv1.in_channels != 3 and stem is not None and stem.shape[1:2] == (3,):
            weights = weights | {"conv1.weight": self.conv1.weight.detach()}
        super().load_pretrained(weights)

    def forward(self, x: Tensor) -> list[Tensor]:
        """The output of each stage, at 1/4, 1/8, 1/16 and 1/32 of the size."""
        maps = []
        x = F.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu_()
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            maps.append(x := stage(x))
        return maps


class CodeEncoder(nn.Module):
    """An image, or any stack of maps, to one code [B, size]."""

    def __init__(self, settings: ResNetSettings, inputs: int, size: int) -> None:
        super().__init__()
        self.resnet = ResNet(settings, inputs)
        self.linear = nn.Linear(settings.widths[-1], size)

    def forward(self, maps: Tensor) -> Tensor:
        return self.linear(self.resnet(maps)[-1].mean((2, 3)))
