"""The curriculum transformer: easy things first.

voxels or points → feature grids at several scales → one latent code per scale at each query
→ a transformer decoder that takes them in from global to local, and predicts after each.
"""

from collections.abc import Callable
from typing import Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from reconbench.data.batches import Batch
from reconbench.geometry.cameras import Camera
from reconbench.layers.attention import ColumnLinear, DecoderBlock, Tokeniser
from reconbench.layers.grids import sample_neighbourhood
from reconbench.layers.multiscale import aligned_features, point_mlp
from reconbench.layers.precision import Float32
from reconbench.layers.rasters import extent_of
from reconbench.methods.base import Losses, PointField, Queries, Schedule, Widths
from reconbench.methods.completion import (
    Completion,
    MultiScaleSettings,
    Pyramid,
    PyramidSettings,
    averaging_note,
)
from reconbench.methods.losses import occupancy_losses


class CurriculumSettings(MultiScaleSettings):
    encoder: PyramidSettings = PyramidSettings(soft_points=True)
    displacement: NonNegativeFloat = 0.0722  # of six more samples per code, as in IF-Net
    width: PositiveInt = 128
    heads: PositiveInt = 8
    hidden: PositiveInt = 256
    # Mild and strict: each stage counts this much of the next, and all but the last learn the
    # shape swollen by a margin that starts here and halves.
    stage_weight: float = Field(default=0.5, ge=0, le=1)
    margin: NonNegativeFloat = 0.04
    queries: Queries = Queries(near=8192, wide=6144, cube=2048)
    schedule: Schedule = Schedule(
        steps=100_000, batch_size=8, learning_rate=1e-3, final_rate=0.02, warm_up=0.02
    )

    # The ablations.
    staged_inputs: bool = True  # or else every stage attends to every code
    decoder: Literal["transformer", "mlp"] = "transformer"
    mlp: Widths = (256, 256, 256)

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Curriculum(Completion):
    Settings = CurriculumSettings

    def __init__(self, settings: CurriculumSettings, camera: Camera) -> None:
        super().__init__(settings, camera)
        self.encoder = Pyramid(settings.encoder)
        self.detail = nn.Sequential(nn.Linear(27, settings.width), nn.ReLU())
        taps, coarse_first = 7 if settings.displacement else 1, self.encoder.widths[:0:-1]
        widths = [coarse_first[0], *(taps * each for each in coarse_first), settings.width]
        kind = StagedDecoder if settings.decoder == "transformer" else PlainDecoder
        self.decoder = kind(widths, settings)

    @staticmethod
    def departures(settings: CurriculumSettings) -> list[str]:
        return averaging_note("curriculum", settings.task, settings.encoder.largest_grid)

    def stages(self, inputs: Batch) -> Callable[[Tensor], Tensor]:
        grid, features = self.encoder.grids_of(inputs)
        whole = features[-1].mean((2, 3, 4))[:, None]  # [B, 1, C]

        def stages(points: Tensor) -> Tensor:
            at = points / extent_of(inputs)
            codes = [whole.expand(-1, points.shape[1], -1)]
            codes += aligned_features(features[::-1], at, self.settings.displacement)
            # The most local code comes straight from the input, at its full resolution.
            codes.append(self.detail(2 * sample_neighbourhood(grid, at) - 1))
            return self.decoder(codes)

        return stages

    def field(self, inputs: Batch) -> PointField:
        stages = self.stages(inputs)
        return lambda points: stages(points)[-1]

    def loss(self, batch: Batch) -> Losses:
        *early, last = self.stages(batch)(batch["points"])
        losses = occupancy_losses(last, batch["distance"] < 0)
        for stage, logits in enumerate(early):
            margin = self.settings.margin / 2**stage
            swollen = ((margin - batch["distance"]) / (margin / 4 + 1e-6)).sigmoid()
            mild = losses[f"stage{stage + 1}"] = occupancy_losses(logits, swollen)["loss"]
            weight = self.settings.stage_weight ** (len(early) - stage)
            losses["loss"] = losses["loss"] + weight * mild
        return losses


class StagedDecoder(nn.Module):
    """Codes [B, N, C], global first → logits [stages, B, N].

    The state starts from the first code, and each further one brings a stage. Its keys are all
    the codes so far, so there are never fewer than two. No query attends to another, or a mesh
    would depend on how its points were batched.
    """

    def __init__(self, code_widths: list[int], settings: CurriculumSettings) -> None:
        super().__init__()
        width, heads, stages = settings.width, settings.heads, code_widths[1:]
        self.staged_inputs = settings.staged_inputs
        self.start = ColumnLinear(code_widths[0], width)
        self.codes = nn.ModuleList(Tokeniser(each, width, heads) for each in code_widths)
        blocks = [DecoderBlock(width, heads, settings.hidden) for _ in stages]
        self.blocks = nn.ModuleList(blocks)
        self.outputs = nn.ModuleList(Float32(ColumnLinear(width, 1)) for _ in stages)
        # Attention starts as an average, in which the codes that vary have to outweigh all else.
        whole, *local = self.codes
        _scale(0.1, self.start, whole, *(each.feed_forward[-1] for each in blocks))
        _scale(3, *local)

    def forward(self, codes: list[Tensor]) -> Tensor:
        columns = [code.flatten(0, 1).T for code in codes]
        tokens = [read(each) for read, each in zip(self.codes, columns, strict=True)]
        state, logits = self.start(columns[0]), []
        for stage, (block, output) in enumerate(zip(self.blocks, self.outputs, strict=True)):
            state = block(state, tokens[: stage + 2] if self.staged_inputs else tokens)
            logits.append(output(state))
        return torch.cat(logits).unflatten(1, codes[0].shape[:2])


class PlainDecoder(nn.Module):
    """The same codes, all at once, through an MLP: a single stage."""

    def __init__(self, code_widths: list[int], settings: CurriculumSettings) -> None:
        super().__init__()
        self.mlp = point_mlp(sum(code_widths), settings.mlp)

    def forward(self, codes: list[Tensor]) -> Tensor:
        return self.mlp(torch.cat(codes, dim=-1))[None]


@torch.no_grad()
def _scale(factor: float, *layers: nn.Module) -> None:
    for weight in nn.ModuleList(layers).parameters():
        weight.mul_(factor)
