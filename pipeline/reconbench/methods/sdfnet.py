"""SDFNet (Thai et al., 2021): image → depth and normals → one global code → signed distance."""

from pydantic import PositiveFloat

from reconbench.data.batches import Batch, Needs
from reconbench.geometry.cameras import Camera
from reconbench.layers.conditioned import ConditionedDecoder, DecoderSettings
from reconbench.layers.resnet import CodeEncoder, ResNetSettings
from reconbench.methods.base import Losses, Method, Phase, PointField, Queries, Schedule
from reconbench.methods.losses import DISTANCE_LEVELS, DISTANCE_SCALE, distance_losses
from reconbench.methods.sketch import Sketch, SketchSettings, masked_sketch
from reconbench.options import Options


class SdfNetSettings(Options):
    sketch: SketchSettings = SketchSettings()
    resnet: ResNetSettings = ResNetSettings()
    decoder: DecoderSettings = DecoderSettings()
    # About half within 0.03 of the surface, 30% out to 0.1, and the rest beyond.
    queries: Queries = Queries(near=768, wide=1024, ball=256)
    distance_limit: PositiveFloat = 2.0
    true_sketches: Schedule = Schedule(steps=0, batch_size=128, learning_rate=1e-4)
    predicted_sketches: Schedule = Schedule(steps=200_000, batch_size=128, learning_rate=1e-4)


class SdfNet(Method):
    Settings = SdfNetSettings
    parts = ("sketch",)
    levels = DISTANCE_LEVELS

    def __init__(self, settings: SdfNetSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.sketch = Sketch(settings.sketch, camera)
        self.encoder = CodeEncoder(settings.resnet, 4, settings.decoder.code)
        self.decoder = ConditionedDecoder(settings.decoder)

    def field(self, inputs: Batch) -> PointField:
        return self.field_of_sketch(self.sketch(inputs["image"]))

    def field_of_sketch(self, maps: Batch) -> PointField:
        """Minus the signed distance, so that it is higher inside."""
        code = self.encoder(masked_sketch(maps, self.camera))
        return lambda points: self.decoder(code, points) / DISTANCE_SCALE

    def phases(self) -> list[Phase]:
        trains = dict.fromkeys([self.encoder, self.decoder], 1.0)
        needs = Needs(queries=dict(self.settings.queries))
        return self.sketch.phases_of_reader(self.settings, trains, needs, self.loss)

    def loss(self, batch: Batch) -> Losses:
        predicted, distance = -self.field_of_sketch(batch)(batch["points"]), batch["distance"]
        return distance_losses(
            predicted, distance, distance.abs() < 0.01, self.settings.distance_limit
        )
