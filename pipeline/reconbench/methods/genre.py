"""GenRe (Zhang et al., 2018): depth → spherical map → inpainting → voxel refinement."""

from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import Camera
from reconbench.layers.projection import back_project
from reconbench.layers.resnet import IMAGENET_RESNET, ResNetSettings
from reconbench.layers.spheres import points_of_map, spherical_map, wrap
from reconbench.layers.strided import Doubling
from reconbench.layers.unet import UNet
from reconbench.layers.voxels import (
    closeness,
    eroded,
    field_of_voxels,
    filled,
    soft_voxels,
)
from reconbench.methods.base import Losses, Method, Phase, PointField, Schedule, Widths
from reconbench.methods.losses import VOXEL_LEVELS, occupancy_losses
from reconbench.methods.sketch import MASK_THRESHOLD, Sketch, SketchSettings
from reconbench.options import Options

_PUBLISHED = Schedule(steps=1_000_000, batch_size=4, learning_rate=1e-4, betas=(0.5, 0.9))


class GenReSettings(Options):
    sketch: SketchSettings = SketchSettings()
    sphere: int = Field(default=128, ge=16, multiple_of=16)  # rays each way; padded by an eighth
    resnet: ResNetSettings = IMAGENET_RESNET
    widths: Widths = (20, 40, 80, 160, 320)  # each halves the grid, here from 128³ to 4³
    bottleneck: PositiveInt = 640
    bottleneck_skip: bool = True  # whether the code is batch-normalised and has a skip connection
    first_kernel: int = Field(default=8, ge=2, multiple_of=2)
    up_kernel: int = Field(default=8, ge=2, multiple_of=2)  # of the last upsampling but one
    shell: NonNegativeInt = 2  # cells; with 0, the target is the whole solid
    shell_weight: NonNegativeFloat = 10.0
    surface_points: PositiveInt = 100_000  # from which each target is made
    inpainting: Schedule = _PUBLISHED.model_copy(update={"steps": 2_000_000})
    refinement: Schedule = _PUBLISHED


class GenRe(Method):
    Settings = GenReSettings
    parts = ("sketch",)
    levels = VOXEL_LEVELS
    legacy_settings: ClassVar[dict[str, Any]] = {"bottleneck_skip": False, "up_kernel": 4}

    def __init__(self, settings: GenReSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.side = 4 * 2 ** len(settings.widths)
        self.sketch = Sketch(settings.sketch, camera)
        self.inpainter = UNet(settings.resnet, 1, [1])
        self.refiner = VoxelUNet(settings)

    def visible_surface(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Points [B, H·W, 3], and which of them are on the predicted mask."""
        maps = self.sketch(image)
        return back_project(maps["front"], self.camera), maps["mask"].flatten(1) > MASK_THRESHOLD

    def inpaint(self, points: Tensor, present: Tensor) -> Tensor:
        """The spherical map of the whole shape, from the points of its visible side."""
        margin = self.settings.sphere // 8
        partial = wrap(spherical_map(points, present, self.settings.sphere), margin)
        # Shapes lie about 0.7 radii in, give or take 0.2.
        return 0.7 + 0.2 * self.inpainter(partial)[..., margin:-margin, margin:-margin]

    def voxel_logits(self, image: Tensor) -> Tensor:
        points, present = self.visible_surface(image)
        completed = points_of_map(self.inpaint(points, present), fineness=2)
        grids = [
            closeness(points, present, self.side),
            closeness(completed, torch.ones_like(completed[..., 0]), self.side),
        ]
        return self.refiner(
            torch.cat(grids, dim=1).contiguous(memory_format=torch.channels_last_3d)
        )

    def field(self, inputs: Batch) -> PointField:
        return field_of_voxels(filled(self.voxel_logits(inputs["image"]).float().sigmoid()))

    def phases(self) -> list[Phase]:
        settings, points = self.settings, self.settings.surface_points
        surface, solid = Needs(surface=points), Needs(surface=points, posed_cells=self.side)
        return [
            Phase(
                "inpainting", settings.inpainting, {self.inpainter: 1}, surface, self.sphere_loss
            ),
            Phase("refinement", settings.refinement, {self.refiner: 1}, solid, self.voxel_loss),
        ]

    def sphere_loss(self, batch: Batch) -> Losses:
        surface = batch["surface"]
        target = spherical_map(surface, torch.ones_like(surface[..., 0]), self.settings.sphere)
        return {"loss": F.mse_loss(self.inpaint(*self.visible_surface(batch["image"])), target)}

    def voxel_loss(self, batch: Batch) -> Losses:
        logits = self.voxel_logits(batch["image"])
        target = soft_voxels(batch["inside"], batch["surface"])
        if self.settings.shell:
            target = target - eroded(target, self.settings.shell)
        losses = occupancy_losses(logits, target)
        missed = -(target * F.logsigmoid(logits)).mean()
        return losses | {"loss": losses["loss"] + self.settings.shell_weight * missed}


class VoxelUNet(nn.Module):
    """[B, 2, S, S, S] → logits [B, 1, S, S, S], through a single cell."""

    def __init__(self, settings: GenReSettings) -> None:
        super().__init__()
        widths, code = settings.widths, settings.bottleneck
        kernels = [settings.first_kernel] + [4] * (len(widths) - 1)
        self.down = nn.ModuleList(
            _activated(nn.Conv3d(inputs, outputs, kernel, 2, kernel // 2 - 1), outputs)
            for (inputs, outputs), kernel in zip(pairwise((2, *widths)), kernels, strict=True)
        )
        make_bottleneck = SkipBottleneck if settings.bottleneck_skip else _make_plain_bottleneck
        self.middle = make_bottleneck(widths[-1], code)
        self.up = nn.ModuleList()
        for index, (inputs, outputs) in enumerate(pairwise(widths[::-1])):
            kernel = settings.up_kernel if index == len(widths) - 2 else 4
            layer = (
                Doubling(2 * inputs, outputs)
                if kernel == 4
                else nn.ConvTranspose3d(2 * inputs, outputs, kernel, 2, kernel // 2 - 1)
            )
            self.up.append(_activated(layer, outputs))
        self.up.append(Doubling(2 * widths[0], 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            skips.append(x := layer(x))
        x = self.middle(x)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], dim=1))
        return x


class SkipBottleneck(nn.Module):
    """[B, width, 4, 4, 4] → the same shape, through a code and a linear layer that it skips."""

    def __init__(self, width: int, code_size: int) -> None:
        super().__init__()
        self.down = _activated(nn.Conv3d(width, code_size, 4), code_size)
        self.linear = nn.Sequential(nn.Linear(code_size, code_size), nn.LeakyReLU())
        self.up = _activated(nn.ConvTranspose3d(2 * code_size, width, 4), width)

    def forward(self, x: Tensor) -> Tensor:
        code = self.down(x).flatten(1)  # [B, code_size]
        return self.up(torch.cat([self.linear(code), code], dim=1)[..., None, None, None])


def _make_plain_bottleneck(width: int, code_size: int) -> nn.Module:
    """Return a `SkipBottleneck` without the skip connection and the code's batch norm."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(width * 4**3, code_size),  # a 4³ convolution over the whole grid
        nn.LeakyReLU(),
        nn.Linear(code_size, code_size),
        nn.LeakyReLU(),
        nn.Linear(code_size, width * 4**3),
        _activated(nn.Unflatten(1, (width, 4, 4, 4)), width),
    )


def _activated(layer: nn.Module, width: int) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm3d(width), nn.LeakyReLU(inplace=True))
