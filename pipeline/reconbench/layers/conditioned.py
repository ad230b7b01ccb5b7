"""ONet's decoder: a residual network on each point, steered by one code per shape."""

from pydantic import PositiveInt
from torch import Tensor, nn

from reconbench.layers.norms import normalised_relu
from reconbench.layers.precision import Float32
from reconbench.options import Options


class DecoderSettings(Options):
    code: PositiveInt = 256
    width: PositiveInt = 256
    blocks: PositiveInt = 5


class ConditionedDecoder(nn.Module):
    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        width, layers = settings.width, 2 * settings.blocks
        self.embed = Float32(nn.Linear(3, width))
        self.norms = nn.ModuleList(_Norm(settings.code, width) for _ in range(layers + 1))
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.output = Float32(nn.Linear(width, 1))
        for name, parameter in self.linears[1::2].named_parameters():
            if name.endswith("weight"):
                nn.init.zeros_(parameter)  # each block starts as the identity

    def forward(self, code: Tensor, points: Tensor) -> Tensor:
        """[B, code] and [B, N, 3] → [B, N]."""
        x = self.embed(points)
        for n in range(0, len(self.linears), 2):
            hidden = self.linears[n](self.norms[n](x, code))
            x = x + self.linears[n + 1](self.norms[n + 1](hidden, code))
        return self.output(self.norms[-1](x, code))[..., 0]


class _Norm(nn.Module):
    """Batch norm whose scale and shift are linear in the code, then ReLU."""

    def __init__(self, code: int, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.steer = nn.Linear(code, 2 * width)
        nn.init.zeros_(self.steer.weight)
        nn.init.zeros_(self.steer.bias)

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        scale, shift = self.steer(code).chunk(2, dim=-1)
        return normalised_relu(x, self.norm, 1 + scale, shift)
