"""A small method of your own: lift an image's features into a grid, and read it as a field."""

from torch import nn

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import REACH, Camera
from reconbench.layers.grids import sample_grid
from reconbench.methods.base import Losses, Method, Phase, PointField, Schedule
from reconbench.methods.losses import occupancy_losses
from reconbench.options import Options

SIDE = 16  # of the grid


class VoxelLiftSettings(Options):
    width: int = 32
    schedule: Schedule = Schedule(steps=2000, batch_size=16, learning_rate=3e-3, final_rate=0.05)


class VoxelLift(Method):
    name = "voxel-lift"  # of its row
    tasks = ("image",)
    Settings = VoxelLiftSettings

    def __init__(self, settings: VoxelLiftSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        width = settings.width
        self.encoder = nn.Sequential(nn.Conv2d(3, width, 4, 2, 1), nn.AdaptiveMaxPool2d(SIDE))
        for spread in (1, 2, 4, 1):
            convolution = nn.Conv2d(width, width, 3, padding=spread, dilation=spread)
            self.encoder.extend([nn.BatchNorm2d(width), nn.ReLU(), convolution])
        self.depths = nn.Conv2d(width, SIDE, 1)  # one channel for each layer of the grid

    def field(self, inputs: Batch) -> PointField:
        """Encodes the image [B, 3, H, W] once. The result maps [B, N, 3] to logits [B, N]."""
        layers = self.depths(self.encoder(1 - inputs["image"]).relu())  # [B, z, down, x]
        grid = layers.flip(2).permute(0, 3, 2, 1)[:, None]  # [B, 1, x, y, z]
        return lambda points: sample_grid(grid, points / REACH)[..., 0]

    def phases(self) -> list[Phase]:
        needs = Needs(queries={"wide": 256, "ball": 128})  # labelled points for each shape
        return [Phase("shape", self.settings.schedule, {self: 1}, needs, self.loss)]

    def loss(self, batch: Batch) -> Losses:
        return occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)
