"""Any-Shot GIN (Xian et al., 2022).

image → front and back depth → back-projection into a grid → point-aligned multi-scale features
→ occupancy. The depth and shape networks are trained apart, and then together.
"""

from functools import reduce
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import REACH, Camera
from reconbench.layers.conditioned import ConditionedDecoder, DecoderSettings
from reconbench.layers.grids import cell_centres, splat
from reconbench.layers.multiscale import AlignedDecoder, MultiScaleEncoder, point_mlp
from reconbench.layers.projection import back_project, project, rotate, sample_image
from reconbench.layers.resnet import ResNetSettings
from reconbench.layers.unet import UNet
from reconbench.methods.base import Losses, Method, Phase, PointField, Queries, Schedule, Widths
from reconbench.methods.losses import occupancy_losses
from reconbench.methods.sketch import Sketch, SketchSettings
from reconbench.options import Options

SOFTNESS = 0.03  # of the edge of the space between the depths: about a pixel at 64²
IMAGE_FEATURES = 7  # per pixel, where they stand in for depth


class GinSettings(Options):
    sketch: SketchSettings | None = SketchSettings()
    grid: PositiveInt = 128
    levels: tuple[Widths, ...] = Field(
        ((16,), (32, 32), (64, 64), (128, 128), (128, 128)), min_length=1
    )
    stride: int = Field(default=1, ge=1, le=2)  # of the first convolution
    displacement: NonNegativeFloat = 0.0722  # of the six extra samples, where the grid spans 2
    decoder: Widths = (256, 256, 256)
    # Not in the paper: where each cell, and each query, lies along its ray relative to the
    # depths. It gives back the pixel-sharp outline that a coarse grid loses.
    ray_features: bool = False

    queries: Queries = Queries(near=25_000, wide=24_000, ball=1000)
    shape: Schedule = Schedule(steps=300_000, batch_size=6, learning_rate=1e-4)
    joint: Schedule = Schedule(steps=100_000, batch_size=6, learning_rate=1e-5)
    sketch_rate: PositiveFloat = 1.0  # the depth network's share of the joint learning rate
    depth_weight: NonNegativeFloat = 1.0  # of the depth loss in joint training

    # The ablations, and what stands in for the part that each removes.
    frame: Literal["viewer", "object"] = "viewer"
    point_aligned: bool = True
    global_decoder: DecoderSettings = DecoderSettings()
    resnet: ResNetSettings = ResNetSettings()  # with no `sketch`, its features fill the rays
    without_depth: Schedule = Schedule(steps=600_000, batch_size=6, learning_rate=1e-4)

    @model_validator(mode="after")
    def _grid_halves(self) -> Self:
        if self.grid % (factor := self.stride * 2 ** (len(self.levels) - 1)):
            raise ValueError(f"grid must be a multiple of {factor}")
        return self


class Gin(Method):
    Settings: ClassVar[type[Options]] = GinSettings
    parts = ("sketch",)

    def __init__(self, settings: GinSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        if settings.sketch:
            self.sketch = Sketch(settings.sketch, camera)
        else:
            self.features = UNet(settings.resnet, 3, [IMAGE_FEATURES])
        self.shape = ShapeNetwork(settings, camera)

    @staticmethod
    def departures(settings: GinSettings) -> list[str]:
        note = (
            "GIN here also reads where each cell and query lies relative to the predicted depths "
            "(ray_features), which is our addition and is off by default in the full and paper "
            "presets; gin-no-pamsf loses it at the query."
        )
        return [note] if settings.ray_features else []

    @property
    def is_oracle(self) -> bool:
        return self.settings.frame == "object"

    def field(self, inputs: Batch) -> PointField:
        if self.settings.sketch:
            return self.shape(inputs | self.sketch(inputs["image"]))
        features = self.features(self.features.encoder.normalise(inputs["image"]))
        return self.shape(inputs | {"features": features})

    def phases(self) -> list[Phase]:
        settings, queries = self.settings, dict(self.settings.queries)
        if not settings.sketch:
            needs = Needs(queries=queries)
            return [Phase("joint", settings.without_depth, {self: 1}, needs, self.shape_loss)]
        needs = Needs(self.sketch.maps, queries)
        both = {self.sketch: settings.sketch_rate, self.shape: 1}
        return [
            Phase("shape", settings.shape, {self.shape: 1}, needs, self.loss_on_given_depth),
            # These batches are too small to estimate the depth network's statistics.
            Phase("joint", settings.joint, both, needs, self.joint_loss, (self.sketch,)),
        ]

    def loss_on_given_depth(self, batch: Batch) -> Losses:
        return occupancy_losses(self.shape(batch)(batch["points"]), batch["distance"] < 0)

    def shape_loss(self, batch: Batch) -> Losses:
        return occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)

    def joint_loss(self, batch: Batch) -> Losses:
        maps = self.sketch(batch["image"])
        losses = self.loss_on_given_depth(batch | maps)
        losses["depth"] = self.sketch.compare(maps, batch)["loss"]
        return losses | {"loss": losses["loss"] + self.settings.depth_weight * losses["depth"]}


class ShapeNetwork(nn.Module):
    """Mask and depths → a field of occupancy logits."""

    def __init__(self, settings: GinSettings, camera: Camera) -> None:
        super().__init__()
        self.settings, self.camera = settings, camera
        self.depths = ("front", "back")[: 1 + settings.sketch.back_depth if settings.sketch else 0]
        along_ray = len(self.depths) + 1 if self.depths else IMAGE_FEATURES + 1
        channels = along_ray if settings.ray_features or not self.depths else 1
        self.encoder = MultiScaleEncoder(channels, settings.levels, settings.stride)
        if settings.point_aligned:
            features = sum(self.encoder.widths) * (7 if settings.displacement else 1)
            self.decoder = point_mlp(features + along_ray * settings.ray_features, settings.decoder)
        else:
            code = nn.Linear(self.encoder.widths[-1] * 4**3, settings.global_decoder.code)
            self.pool = nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten(), code)
            self.global_decoder = ConditionedDecoder(settings.global_decoder)

    def forward(self, maps: Batch) -> PointField:
        settings = self.settings
        grids = self.encoder(self.lift(maps))
        if not settings.point_aligned:
            code = self.pool(grids[-1])
            return lambda points: self.global_decoder(code, self.in_grid(points, maps))

        decode = AlignedDecoder(self.decoder, grids, [settings.displacement] * len(grids))

        def field(points: Tensor) -> Tensor:
            on_ray = (
                [torch.stack(self.along_ray(maps, points), -1)] if settings.ray_features else []
            )
            return decode(self.in_grid(points, maps), *on_ray)

        return field

    def in_grid(self, points: Tensor, maps: Batch) -> Tensor:
        is_turned = self.settings.frame == "object"
        return (rotate(points, maps["pose"].mT) if is_turned else points) / REACH

    def lift(self, maps: Batch) -> Tensor:
        """[B, C, G, G, G]. Trilinear splats, since hard voxels would pass no gradient to depth."""
        side, batch = self.settings.grid, len(maps["image"])
        surfaces = self.splat_depths(maps) if self.depths else []
        if self.depths and not self.settings.ray_features:
            return torch.stack(surfaces).sum(0).clamp(max=1)

        centres = cell_centres(side, maps["image"].device)[None] * REACH
        if self.settings.frame == "object":
            centres = rotate(centres, maps["pose"])
        channels = self.along_ray(maps, centres)
        if self.depths:
            # A surface that faces the camera then adds about 1 to each cell that it crosses.
            pixel = self.camera.distance / (self.camera.focal * self.camera.size)
            share = (pixel * side / (2 * REACH)) ** 2
            between = reduce(torch.mul, channels)
            channels = [*(each.flatten(1) * share for each in surfaces), between]
        return torch.stack(channels, dim=-1).reshape(batch, side, side, side, -1).movedim(-1, 1)

    def splat_depths(self, maps: Batch) -> list[Tensor]:
        mask = maps["mask"].flatten(1)
        # Most pixels are background. Taking as many from each image keeps the batch rectangular.
        mask, pixels = mask.topk(max(int((mask > 0.02).sum(1).max()), 1), sorted=False)
        clouds = (back_project(maps[name], self.camera) for name in self.depths)
        foreground = (cloud.take_along_dim(pixels[..., None], 1) for cloud in clouds)
        amounts = mask * (mask > 0.02)
        return [splat(self.in_grid(each, maps), amounts, self.settings.grid) for each in foreground]

    def along_ray(self, maps: Batch, points: Tensor) -> list[Tensor]:
        """Each [B, N]: whether a point is on the mask, behind the front, and before the back."""
        positions, depth = project(points, self.camera)
        if not self.depths:
            features = sample_image(maps["features"], positions)
            depth = (depth - self.camera.distance).expand(len(features), -1)
            return [*features.unbind(-1), depth]

        # Weighting by the mask keeps the background's depths out of the samples on the outline.
        mask = maps["mask"]
        weighted = torch.cat([mask, *(mask * maps[name] for name in self.depths)], dim=1)
        on_mask, *surfaces = sample_image(weighted, positions).mT.unbind(1)
        weight = on_mask + 1e-3
        sides = [
            ((depth * on_mask - surface) / (weight * softness)).sigmoid()
            for softness, surface in zip((SOFTNESS, -SOFTNESS), surfaces, strict=False)
        ]
        return [on_mask, *sides]
