"""VGG-16, at any width, with the parameter names of the published ImageNet weights."""

from itertools import pairwise

from pydantic import PositiveInt
from torch import Tensor, nn

from reconbench.errors import BadFileError
from reconbench.layers.norms import NormalisedRelu2d
from reconbench.layers.pretrained import Pretrained
from reconbench.options import Options

Five = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt, PositiveInt]
# fc6 and fc7, by their names in timm, which stores them as convolutions.
HEAD_SHAPES = {"pre_logits.fc1": (4096, 512 * 7 * 7), "pre_logits.fc2": (4096, 4096)}


class VggSettings(Options):
    widths: Five = (64, 128, 256, 512, 512)
    convolutions: Five = (2, 2, 3, 3, 3)  # per block
    batch_norm: bool = False  # VGG has none, and learns slowly from scratch without it
    pretrained: str | None = "timm/vgg16.tv_in1k"


class Vgg(Pretrained):
    def __init__(self, settings: VggSettings) -> None:
        super().__init__(settings.pretrained)
        self.features, inputs = nn.Sequential(), 3
        for width, count in zip(settings.widths, settings.convolutions, strict=True):
            for _ in range(count):
                self.features.append(nn.Conv2d(inputs, width, 3, padding=1))
                if settings.batch_norm:  # two places, which the names of saved weights count on
                    self.features.extend([NormalisedRelu2d(width), nn.Identity()])
                else:
                    self.features.append(nn.ReLU(inplace=True))
                inputs = width
            self.features.append(nn.MaxPool2d(2))

    def forward(self, x: Tensor) -> list[Tensor]:
        """The last map of each of the five blocks, and then the last of them pooled."""
        maps = self.block_maps(x)
        return [*maps, self.features[-1](maps[-1])]

    def block_maps(self, x: Tensor) -> list[Tensor]:
        maps = []
        for layer in list(self.features)[:-1]:
            if isinstance(layer, nn.MaxPool2d):
                maps.append(x)
            x = layer(x)
        return [*maps, x]


class VggHead(Pretrained, nn.Sequential):
    """VGG's fully connected layers: the pooled map [B, C, H, W] → a code [B, widths[-1]]."""

    def __init__(self, widths: tuple[int, ...], pretrained: str | None) -> None:
        super().__init__(pretrained)
        self.append(nn.Flatten())
        for inputs, outputs in pairwise(widths):
            self.extend([nn.Linear(inputs, outputs), nn.ReLU()])
        del self[-1]

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        """Load fc6 and fc7 as far as the hidden layers have their shapes. Others stay random."""
        hidden_layers = [layer for layer in self if isinstance(layer, nn.Linear)][:-1]
        for layer, (layer_name, shape) in zip(hidden_layers, HEAD_SHAPES.items(), strict=False):
            if layer.weight.shape != shape:
                return
            for name, tensor in layer.state_dict(prefix=f"{layer_name}.").items():
                if name not in weights or weights[name].numel() != tensor.numel():
                    raise BadFileError(
                        self.pretrained,
                        f"has no {name} with {tensor.numel()} values; set `pretrained_head` to "
                        "false to start the fully connected layers at random",
                    )
                tensor.copy_(weights[name].view_as(tensor))
