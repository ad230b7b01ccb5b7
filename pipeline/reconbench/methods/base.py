"""What a method declares: its settings, its training phases, and its field."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor, nn

from reconbench.data.batches import Batch
from reconbench.data.tasks import Task
from reconbench.options import Options

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]

Losses = dict[str, Tensor]
"""`loss` is minimised and the rest are logged. The best checkpoint has the highest validation
`iou`, or the lowest validation `loss` if there is no `iou`."""

PointField = Callable[[Tensor], Tensor]
"""Points [B, N, 3] in the task's frame → values [B, N] that are higher inside."""


class Schedule(Options):
    """How one phase is optimised."""

    steps: NonNegativeInt  # times the `budget` setting
    batch_size: int = Field(ge=2)  # batch norm needs two
    optimiser: Literal["adam", "adamw", "muon"] = "adam"
    learning_rate: PositiveFloat
    final_rate: float = Field(default=1.0, ge=0, le=1)  # as a share of the first, reached in a line
    tenths_at: tuple[float, ...] = ()  # shares of the steps, after each of which it falls tenfold
    warm_up: float = Field(default=0.0, ge=0, le=1)  # a share of the steps
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    decay_biases: bool = True  # if false, `weight_decay` skips every one-dimensional parameter

    def count_steps(self, budget: float) -> int:
        """Return the steps that are taken at this `budget`: at least 1, unless `steps` is 0."""
        return max(round(self.steps * budget), 1) if self.steps else 0


class Queries(Options):
    """Points per shape and step, of each stored kind."""

    near: NonNegativeInt = 0
    wide: NonNegativeInt = 0
    cube: NonNegativeInt = 0
    ball: NonNegativeInt = 0

    @model_validator(mode="after")
    def _some(self) -> Self:
        if not any(dict(self).values()):
            raise ValueError("at least one kind must be above 0")
        return self


class LoopSettings(Options):
    """What training does alike for every method."""

    augment: bool = False  # mirror images and random colours
    validations: NonNegativeInt = 50  # per phase; with 0, the last weights are kept
    validation_views: PositiveInt = 2048


@dataclass(frozen=True)
class Phase:
    name: str
    schedule: Schedule
    trains: dict[Any, float]  # modules, each with its share of the learning rate
    needs: Any  # `Needs` for shapes, and `Sampling` for scenes
    loss: Callable[[Batch], Losses]
    fixed_statistics: tuple[nn.Module, ...] = ()  # trained, but with batch norm as at test time


def logits(*probabilities: float) -> tuple[float, ...]:
    return tuple(math.log(p / (1 - p)) for p in probabilities)


class Method(nn.Module):
    Settings: ClassVar[type[Options]]

    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = (Task.IMAGE,)
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """For a plugin: the name of its row, the tasks that get one, and its settings by preset."""

    parts: ClassVar[tuple[str, ...]] = ()
    """Methods that this one contains, each under its own name here and in `Settings`. A part is
    trained first, once for all the methods that give it the same settings."""

    legacy_settings: ClassVar[dict[str, Any]] = {}
    """For each setting that older model files lack, the value that rebuilds their network."""

    levels: ClassVar[tuple[float, ...]] = logits(0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)
    """Where the surface might be drawn. Validation shapes choose among these."""

    def __init__(self, settings: Any, camera: Any) -> None:
        super().__init__()
        self.settings, self.camera = settings, camera

    @staticmethod
    def departures(settings: Any) -> list[str]:
        """Sentences for the captions, on what these settings add to the published method."""
        return []

    @property
    def task(self) -> Task:
        return Task.IMAGE

    @property
    def is_oracle(self) -> bool:
        """Whether `field` is given the true pose."""
        return False

    def phases(self) -> list[Phase]:
        raise NotImplementedError

    def field(self, inputs: Batch) -> PointField:
        """Encode the input once, and return a function that can be queried many times."""
        raise NotImplementedError

    def stages(self, inputs: Batch) -> Callable[[Tensor], Tensor]:
        """As `field`, but the function gives [stages, B, N]: each prediction along the way."""
        field = self.field(inputs)
        return lambda points: field(points)[None]
