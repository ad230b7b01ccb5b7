"""The 2.5D sketch network: one image → mask, depths and normals. Other methods contain it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import torch
import torch.nn.functional as F

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import REACH, Camera
from reconbench.layers.resnet import IMAGENET_RESNET, ResNetSettings
from reconbench.layers.unet import UNet
from reconbench.methods.base import Losses, Method, Phase, Schedule
from reconbench.options import Options

CHANNELS = {"mask": 1, "front": 1, "back": 1, "normals": 3}
# Shapes are about ±0.25 deep, and a fresh network's outputs are about ±1.
DEPTH_SCALE = 0.25
MASK_THRESHOLD = 0.3


class SketchSettings(Options):
    back_depth: bool = True
    resnet: ResNetSettings = IMAGENET_RESNET
    decoders: Literal["separate", "shared"] = "separate"  # one for each map, or one for all
    schedule: Schedule = Schedule(
        steps=500_000, batch_size=16, learning_rate=1e-3, betas=(0.5, 0.9)
    )


class Sketch(Method):
    Settings = SketchSettings

    def __init__(self, settings: SketchSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.maps = tuple(name for name in CHANNELS if name != "back" or settings.back_depth)
        self.sizes = [CHANNELS[name] for name in self.maps]
        outputs = self.sizes if settings.decoders == "separate" else [sum(self.sizes)]
        self.unet = UNet(settings.resnet, 3, outputs)

    def forward(self, image: torch.Tensor) -> Batch:
        """The maps under their names in a batch; `mask` is the share of a pixel that is covered."""
        outputs = self.unet(self.unet.encoder.normalise(image)).split(self.sizes, dim=1)
        maps = dict(zip(self.maps, outputs, strict=True))
        maps["mask_logit"] = 4 * maps["mask"]  # most pixels are certain; let them get there soon
        maps["mask"] = maps["mask_logit"].sigmoid()
        for name in maps.keys() & {"front", "back"}:
            maps[name] = self.camera.distance + DEPTH_SCALE * maps[name]
        return maps

    def phases(self) -> list[Phase]:
        return [Phase("sketch", self.settings.schedule, {self: 1}, Needs(self.maps), self.loss)]

    def phases_of_reader(
        self, settings: Any, trains: dict[Any, float], needs: Needs, loss: Callable[[Batch], Losses]
    ) -> list[Phase]:
        """For a network that reads `masked_sketch`: true sketches, then frozen predictions."""
        with_maps = replace(needs, maps=("mask", "front", "normals"))

        def on_predicted(batch: Batch) -> Losses:
            return loss(batch | self(batch["image"]))

        return [
            Phase("true_sketches", settings.true_sketches, trains, with_maps, loss),
            Phase("predicted_sketches", settings.predicted_sketches, trains, needs, on_predicted),
        ]

    def loss(self, batch: Batch) -> Losses:
        return self.compare(self(batch["image"]), batch)

    def compare(self, maps: Batch, truth: Batch) -> Losses:
        """Cross-entropy on the mask, and L1 on the foreground of whichever others have labels."""
        mask = truth["mask"]
        # Every shape counts alike, however few pixels it covers.
        share = mask / (mask.sum((1, 2, 3), keepdim=True).clamp(min=1) * len(mask))
        losses = {"mask": F.binary_cross_entropy_with_logits(maps["mask_logit"], mask)}
        for name in filter(truth.__contains__, self.maps[1:]):
            error = (maps[name] - truth[name]).abs()
            losses[name] = (error * share).sum() / CHANNELS[name]
        return losses | {"loss": torch.stack(list(losses.values())).sum()}


def masked_sketch(maps: Batch, camera: Camera) -> torch.Tensor:
    """[B, 4, H, W]: depth from the far side of the scene, and normals; 0 on the background."""
    nearness = (camera.distance + REACH - maps["front"]) / REACH
    stacked = torch.cat([nearness, maps["normals"]], dim=1) * (maps["mask"] > MASK_THRESHOLD)
    return stacked.contiguous(memory_format=torch.channels_last)
