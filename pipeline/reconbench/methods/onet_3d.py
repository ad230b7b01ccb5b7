"""ONet (Mescheder et al., 2019) on voxels or points: one global code → occupancy."""

from functools import partial
from itertools import pairwise

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from reconbench.data.batches import Batch
from reconbench.geometry.cameras import Camera
from reconbench.layers.conditioned import ConditionedDecoder, DecoderSettings
from reconbench.layers.pointnet import PointNet
from reconbench.methods.base import PointField, Widths
from reconbench.methods.completion import Completion, CompletionSettings


class ONet3dSettings(CompletionSettings):
    voxel_widths: Widths = Field(
        (32, 64, 128, 256, 512), max_length=6
    )  # all but one halve the grid
    point_width: PositiveInt = 512
    point_blocks: PositiveInt = 5
    decoder: DecoderSettings = DecoderSettings()  # the published code for points is 512


class ONet3d(Completion):
    Settings = ONet3dSettings

    def __init__(self, settings: ONet3dSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.encoder = (VoxelEncoder if self.task.kind == "voxels" else CloudEncoder)(settings)
        self.decoder = ConditionedDecoder(settings.decoder)

    def field(self, inputs: Batch) -> PointField:
        return partial(self.decoder, self.encoder(inputs))


class VoxelEncoder(nn.Module):
    def __init__(self, settings: ONet3dSettings) -> None:
        super().__init__()
        widths = settings.voxel_widths
        self.layers = nn.Sequential(nn.Conv3d(1, widths[0], 3, padding=1), nn.ReLU(inplace=True))
        for inputs, outputs in pairwise(widths):
            self.layers.extend([nn.Conv3d(inputs, outputs, 3, 2, 1), nn.ReLU(inplace=True)])
        side = settings.task.size >> (len(widths) - 1)
        self.layers.extend([nn.Flatten(), nn.Linear(widths[-1] * side**3, settings.decoder.code)])

    def forward(self, inputs: Batch) -> Tensor:
        return self.layers(inputs["grid"][:, None].float())


class CloudEncoder(nn.Module):
    def __init__(self, settings: ONet3dSettings) -> None:
        super().__init__()
        self.points = PointNet(settings.point_width, settings.point_blocks)
        self.code = nn.Linear(settings.point_width, settings.decoder.code)

    def forward(self, inputs: Batch) -> Tensor:
        features = self.points(inputs["cloud"], lambda x: x.amax(1, keepdim=True).expand_as(x))
        return self.code(features.amax(1).relu())
