"""ConvONet (Peng et al., 2020): features on three planes → U-Net → samples → occupancy."""

from functools import partial
from typing import Self

from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from reconbench.data.batches import Batch
from reconbench.geometry.cameras import Camera
from reconbench.layers.planes import (
    PlaneUNet,
    cells_on_planes,
    local_maxima,
    planes_of_grid,
    planes_of_points,
    sample_planes,
)
from reconbench.layers.pointnet import LinearResidual, PointNet
from reconbench.layers.precision import Float32
from reconbench.layers.rasters import extent_of, shrunk
from reconbench.methods.base import PointField, Widths
from reconbench.methods.completion import Completion, CompletionSettings, averaging_note
from reconbench.options import GridSide


class ConvONetSettings(CompletionSettings):
    channels: PositiveInt = 32
    plane: int = Field(default=64, ge=8)  # cells along a side
    unet: Widths = (32, 64, 128, 256)
    point_blocks: PositiveInt = 5
    largest_grid: GridSide = 128  # finer voxels are averaged down first
    decoder_width: PositiveInt = 32
    decoder_blocks: PositiveInt = 5

    @model_validator(mode="after")
    def _plane_halves(self) -> Self:
        if self.plane % (factor := 2 ** (len(self.unet) - 1)):
            raise ValueError(f"plane must be a multiple of {factor}")
        return self


class ConvONet(Completion):
    Settings = ConvONetSettings

    def __init__(self, settings: ConvONetSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        channels, width = settings.channels, settings.decoder_width
        if self.task.kind == "voxels":
            self.of_voxels = nn.Conv3d(1, channels, 3, padding=1)
        else:
            self.pointnet = PointNet(channels, settings.point_blocks)
            self.of_points = nn.Linear(channels, channels)
        self.unet = PlaneUNet(channels, settings.unet)
        depths = range(settings.decoder_blocks)
        self.embed = Float32(nn.Linear(3, width))
        self.injections = nn.ModuleList(nn.Linear(channels, width) for _ in depths)
        self.blocks = nn.ModuleList(LinearResidual(width, width) for _ in depths)
        self.output = Float32(nn.Linear(width, 1))

    @staticmethod
    def departures(settings: ConvONetSettings) -> list[str]:
        return averaging_note("convonet", settings.task, settings.largest_grid)

    def planes(self, inputs: Batch) -> Tensor:
        side = self.settings.plane
        if self.task.kind == "voxels":
            grid = shrunk(inputs["grid"][:, None].float(), self.settings.largest_grid)
            return planes_of_grid(self.of_voxels(grid).relu_(), side)
        cells = cells_on_planes(inputs["cloud"] / extent_of(inputs), side)
        features = self.pointnet(inputs["cloud"], partial(local_maxima, cells=cells, side=side))
        return planes_of_points(self.of_points(features), cells, side)

    def field(self, inputs: Batch) -> PointField:
        planes = self.unet(self.planes(inputs))

        def field(points: Tensor) -> Tensor:
            features, x = sample_planes(planes, points / extent_of(inputs)), self.embed(points)
            for inject, block in zip(self.injections, self.blocks, strict=True):
                x = block(x + inject(features))
            return self.output(x.relu())[..., 0]

        return field
