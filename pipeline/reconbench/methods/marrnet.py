"""MarrNet (Wu et al., 2017): image → 2.5D sketches → one code → voxels."""

from itertools import pairwise

from pydantic import PositiveInt
from torch import Tensor, nn

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import Camera
from reconbench.layers.resnet import IMAGENET_RESNET, CodeEncoder, ResNetSettings
from reconbench.layers.strided import Doubling
from reconbench.layers.voxels import field_of_voxels, soft_voxels
from reconbench.methods.base import Losses, Method, Phase, PointField, Schedule, Widths
from reconbench.methods.losses import VOXEL_LEVELS, occupancy_losses
from reconbench.methods.sketch import Sketch, SketchSettings, masked_sketch
from reconbench.options import Options

_PUBLISHED = Schedule(steps=2_500_000, batch_size=4, learning_rate=1e-3, betas=(0.5, 0.9))


class MarrNetSettings(Options):
    sketch: SketchSettings = SketchSettings()
    resnet: ResNetSettings = IMAGENET_RESNET
    code: PositiveInt = 200
    decoder: Widths = (512, 256, 128, 64, 32)  # from 4³; each doubles the grid, here to 128³
    surface_points: PositiveInt = 100_000  # from which each target is voxelised
    true_sketches: Schedule = _PUBLISHED
    predicted_sketches: Schedule = _PUBLISHED


class MarrNet(Method):
    Settings = MarrNetSettings
    parts = ("sketch",)
    levels = VOXEL_LEVELS

    def __init__(self, settings: MarrNetSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.sketch = Sketch(settings.sketch, camera)
        widths = settings.decoder
        self.shape = nn.Sequential(
            CodeEncoder(settings.resnet, 4, settings.code),
            nn.Linear(settings.code, widths[0] * 4**3),  # a transposed 4³ convolution on one cell
            nn.Unflatten(1, (widths[0], 4, 4, 4)),
        )
        for inputs, outputs in pairwise((*widths, 1)):
            self.shape.extend([nn.BatchNorm3d(inputs), nn.ReLU(inplace=True)])
            self.shape.append(Doubling(inputs, outputs))

    def voxel_logits(self, maps: Batch) -> Tensor:
        return self.shape(masked_sketch(maps, self.camera))

    def field(self, inputs: Batch) -> PointField:
        return field_of_voxels(self.voxel_logits(self.sketch(inputs["image"])).float().sigmoid())

    def phases(self) -> list[Phase]:
        side = 4 * 2 ** len(self.settings.decoder)
        needs = Needs(surface=self.settings.surface_points, posed_cells=side)
        return self.sketch.phases_of_reader(self.settings, {self.shape: 1}, needs, self.loss)

    def loss(self, batch: Batch) -> Losses:
        logits = self.voxel_logits(batch)
        target = soft_voxels(batch["inside"], batch["surface"])
        return occupancy_losses(logits, target)
