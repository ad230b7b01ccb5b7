"""GIN's few-shot learning: one more phase, on a few shapes of novel classes."""

from typing import Any, Literal

from reconbench.data.batches import Needs
from reconbench.methods.base import Phase, Schedule
from reconbench.methods.gin import Gin, GinSettings
from reconbench.methods.sketch import SketchSettings


class FewShotSettings(GinSettings):
    sketch: SketchSettings = SketchSettings()
    supervision: Literal["depth", "shape", "both"] = "both"  # the labels that the shapes have
    schedule: Schedule = Schedule(steps=2000, batch_size=6, learning_rate=1e-5)


class FewShotGin(Gin):
    Settings = FewShotSettings

    def phases(self) -> list[Phase]:
        settings = self.settings
        depths, queries = ("mask", *self.shape.depths), dict(settings.queries)
        depth_network: dict[Any, float] = {self.sketch: settings.sketch_rate}
        shape_network: dict[Any, float] = {self.shape: 1.0}
        trains, needs, loss = {
            "depth": (depth_network, Needs(depths), self.sketch.loss),
            "shape": (shape_network, Needs(queries=queries), self.shape_loss),
            "both": (depth_network | shape_network, Needs(depths, queries), self.joint_loss),
        }[settings.supervision]
        # A handful of shapes must not replace the batch-norm statistics of hundreds.
        return [Phase("few_shot", settings.schedule, trains, needs, loss, (self,))]
