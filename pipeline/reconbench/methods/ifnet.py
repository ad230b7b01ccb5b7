"""IF-Net (Chibane et al., 2020): feature grids, sampled around the query → occupancy."""

from contextlib import AbstractContextManager, nullcontext

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from reconbench.data.batches import Batch
from reconbench.geometry.cameras import Camera
from reconbench.layers.multiscale import AlignedDecoder, point_mlp
from reconbench.layers.rasters import extent_of
from reconbench.methods.base import PointField, Queries, Schedule, Widths
from reconbench.methods.completion import Completion, MultiScaleSettings, Pyramid, averaging_note


class IfNetSettings(MultiScaleSettings):
    """The published sizes for 32³ voxels. The `paper` preset has those for the other tasks."""

    displacement: NonNegativeFloat = 0.035  # of the six extra samples, where the grid spans 2
    displace_features: bool = True  # or else only the input, which costs far less
    decoder: Widths = (512, 256, 256)
    float32: bool = False  # even where the hardware has bfloat16
    queries: Queries = Queries(near=25_000, wide=25_000)
    schedule: Schedule = Schedule(steps=300_000, batch_size=6, learning_rate=1e-4)


class IfNet(Completion):
    Settings = IfNetSettings

    def __init__(self, settings: IfNetSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.encoder = Pyramid(settings.encoder)
        taps = 7 if settings.displacement else 1
        features = sum(self.encoder.widths[1:]) * (taps if settings.displace_features else 1)
        self.decoder = point_mlp(taps + features, settings.decoder)

    @staticmethod
    def departures(settings: IfNetSettings) -> list[str]:
        return averaging_note("ifnet", settings.task, settings.encoder.largest_grid)

    def field(self, inputs: Batch) -> PointField:
        with self._precision():
            grid, features = self.encoder.grids_of(inputs)
        displacement = self.settings.displacement
        of_features = [displacement * self.settings.displace_features] * len(features)
        decode = AlignedDecoder(self.decoder, [grid, *features], [displacement, *of_features])

        def field(points: Tensor) -> Tensor:
            with self._precision():
                return decode(points / extent_of(inputs))

        return field

    def _precision(self) -> AbstractContextManager:
        device = next(self.parameters()).device.type
        return torch.autocast(device, enabled=False) if self.settings.float32 else nullcontext()
