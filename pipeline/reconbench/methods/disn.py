"""DISN (Xu et al., 2019): a global and a pixel-aligned stream, added, give the signed distance."""

from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import Camera
from reconbench.layers.multiscale import point_mlp
from reconbench.layers.precision import Float32
from reconbench.layers.projection import project, sample_image
from reconbench.layers.vgg import Vgg, VggHead, VggSettings
from reconbench.methods.base import Losses, Method, Phase, PointField, Queries, Schedule, Widths
from reconbench.methods.losses import DISTANCE_LEVELS, DISTANCE_SCALE, distance_losses
from reconbench.options import Options


class DisnSettings(Options):
    vgg: VggSettings = VggSettings()
    input_size: int | None = Field(default=224, ge=32)  # images are resized to this, unless None
    head: tuple[PositiveInt, ...] = (4096, 4096)  # VGG's fully connected layers
    pretrained_head: bool = True  # whether those start from `vgg.pretrained` too
    code: PositiveInt = 1024
    point_widths: Widths = (64, 256, 512)
    joined_widths: Widths = (512, 256)
    queries: Queries = Queries(near=768, wide=1024, ball=256)
    distance_limit: PositiveFloat = 2.0
    schedule: Schedule = Schedule(
        steps=300_000,
        batch_size=20,
        learning_rate=1e-4,
        final_rate=0.04,  # × 0.9 per 200,000 images
        betas=(0.5, 0.999),
        weight_decay=1e-8,  # the authors' 1e-5, beside a loss that they multiply by 1,000
        decay_biases=False,
    )


class Disn(Method):
    Settings = DisnSettings
    levels = DISTANCE_LEVELS
    legacy_settings: ClassVar[dict[str, Any]] = {"input_size": None, "pretrained_head": False}

    def __init__(self, settings: DisnSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.vgg = Vgg(settings.vgg)
        pooled_size = settings.vgg.widths[-1] * ((settings.input_size or camera.size) // 32) ** 2
        self.head = VggHead(
            (pooled_size, *settings.head, settings.code),
            settings.vgg.pretrained if settings.pretrained_head else None,
        )
        self.whole = Stream(settings, settings.code)
        self.local = Stream(settings, sum(settings.vgg.widths))

    def field(self, inputs: Batch) -> PointField:
        image = inputs["image"]
        if input_size := self.settings.input_size:
            image = F.interpolate(image, size=input_size, mode="bilinear")
        *maps, pooled = self.vgg(self.vgg.normalise(image))
        code = self.head(pooled)[:, None]  # [B, 1, code]

        def field(points: Tensor) -> Tensor:
            # In the viewer's frame the camera is fixed, so no network has to estimate it.
            positions, _ = project(points, self.camera)
            local = torch.cat([sample_image(each, positions) for each in maps], dim=-1)
            return (self.whole(points, code) + self.local(points, local)) / DISTANCE_SCALE

        return field

    def phases(self) -> list[Phase]:
        needs = Needs(queries=dict(self.settings.queries))
        return [Phase("shape", self.settings.schedule, {self: 1}, needs, self.loss)]

    def loss(self, batch: Batch) -> Losses:
        predicted, distance = -self.field(batch)(batch["points"]), batch["distance"]
        return distance_losses(predicted, distance, distance <= 0.01, self.settings.distance_limit)


class Stream(nn.Module):
    """A point and a feature, [B, N, 3] and [B, N or 1, C] → [B, N]."""

    def __init__(self, settings: DisnSettings, features: int) -> None:
        super().__init__()
        first, *rest = settings.joined_widths
        self.point = nn.Sequential(Float32(nn.Linear(3, settings.point_widths[0])))
        for inputs, outputs in pairwise((*settings.point_widths, first)):
            self.point.extend([nn.ReLU(), nn.Linear(inputs, outputs)])
        # A layer on the two joined is the sum of a layer on each, and so the global code passes
        # through its half once per shape instead of once per point.
        self.feature = nn.Linear(features, first, bias=False)
        self.joined = point_mlp(first, tuple(rest))

    def forward(self, points: Tensor, feature: Tensor) -> Tensor:
        return self.joined((self.point(points) + self.feature(feature)).relu_())
