"""ONet (Mescheder et al., 2019): image → one global code → occupancy."""

from functools import partial

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import Camera
from reconbench.layers.conditioned import ConditionedDecoder, DecoderSettings
from reconbench.layers.resnet import IMAGENET_RESNET, CodeEncoder, ResNetSettings
from reconbench.methods.base import Losses, Method, Phase, PointField, Queries, Schedule
from reconbench.methods.losses import occupancy_losses
from reconbench.options import Options


class ONetSettings(Options):
    resnet: ResNetSettings = IMAGENET_RESNET
    decoder: DecoderSettings = DecoderSettings()
    # Published: 2,048 in the cube. A posed shape reaches beyond it, so some cover that space too.
    queries: Queries = Queries(cube=1536, ball=512)
    schedule: Schedule = Schedule(steps=300_000, batch_size=64, learning_rate=1e-4)


class ONet(Method):
    Settings = ONetSettings

    def __init__(self, settings: ONetSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.encoder = CodeEncoder(settings.resnet, 3, settings.decoder.code)
        self.decoder = ConditionedDecoder(settings.decoder)

    def field(self, inputs: Batch) -> PointField:
        code = self.encoder(self.encoder.resnet.normalise(inputs["image"]))
        return partial(self.decoder, code)

    def phases(self) -> list[Phase]:
        needs = Needs(queries=dict(self.settings.queries))
        return [Phase("shape", self.settings.schedule, {self: 1}, needs, self.loss)]

    def loss(self, batch: Batch) -> Losses:
        return occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)
