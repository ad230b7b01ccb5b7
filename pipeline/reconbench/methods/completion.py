"""What the methods that read voxels or points have in common."""

from typing import ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor

from reconbench.data.batches import Batch, Needs
from reconbench.data.tasks import Task
from reconbench.layers.multiscale import MultiScaleEncoder
from reconbench.layers.rasters import rasterised, shrunk
from reconbench.methods.base import Losses, Method, Phase, Queries, Schedule, Widths, logits
from reconbench.methods.losses import occupancy_losses
from reconbench.options import GridSide, Options


class CompletionSettings(Options):
    task: Task = Task.VOXELS32  # set by the row
    queries: Queries = Queries(cube=2048)
    schedule: Schedule = Schedule(steps=300_000, batch_size=64, learning_rate=1e-4)


class Completion(Method):
    """Learns occupancy in the shape's own frame, in one phase."""

    Settings: ClassVar[type[Options]] = CompletionSettings
    tasks = (Task.VOXELS32, Task.VOXELS128, Task.POINTS300, Task.POINTS3000)
    levels = logits(0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7)

    @property
    def task(self) -> Task:
        return self.settings.task

    def phases(self) -> list[Phase]:
        needs = Needs(queries=dict(self.settings.queries), task=self.task)
        return [Phase("shape", self.settings.schedule, {self: 1}, needs, self.loss)]

    def loss(self, batch: Batch) -> Losses:
        return occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)


class PyramidSettings(Options):
    """By default IF-Net's encoder for 32³ voxels, as published."""

    levels: tuple[Widths, ...] = Field(default=((32, 64), (128, 128), (128, 128)), min_length=1)
    point_grid: GridSide = 128  # the side of the grid that points go into
    soft_points: bool = False
    largest_grid: GridSide = 128  # a finer input is averaged down for convolution
    stride: int = Field(default=1, ge=1, le=2)  # of the first convolution


class MultiScaleSettings(CompletionSettings):
    encoder: PyramidSettings = PyramidSettings()

    @model_validator(mode="after")
    def _grid_halves(self) -> Self:
        encoder = self.encoder
        given = self.task.size if self.task.kind == "voxels" else encoder.point_grid
        if (side := min(given, encoder.largest_grid)) < encoder.stride * 2 ** (
            len(encoder.levels) - 1
        ):
            raise ValueError(f"the encoder has too many levels for a grid of {side}³")
        return self


def averaging_note(name: str, task: Task, largest_grid: int) -> list[str]:
    if task.kind != "voxels" or task.size <= largest_grid:
        return []
    return [f"The convolutions of {name} read {task.size}³ voxels averaged to {largest_grid}³."]


class Pyramid(MultiScaleEncoder):
    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(1, settings.levels, settings.stride)
        self.settings = settings

    def grids_of(self, inputs: Batch) -> tuple[Tensor, list[Tensor]]:
        """The input as a grid at its full size, and the feature grids from fine to coarse."""
        grid = rasterised(inputs, self.settings.point_grid, self.settings.soft_points)
        return grid, self(shrunk(grid, self.settings.largest_grid))[1:]
