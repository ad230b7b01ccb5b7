"""Cross-attention in which every point attends to a few tokens of its own.

Tensors are [channels, points]. A point has so few tokens, and a head so few channels, that
operations only vectorise along the points.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

KEY_WIDTH = 4  # per head


class Token(NamedTuple):
    key: Tensor  # [heads, KEY_WIDTH, P]
    value: Tensor  # [heads, width / heads, P]


class ColumnLinear(nn.Linear):
    def forward(self, columns: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, columns)


class Tokeniser(nn.Module):
    """A code [inputs, P] → its key and value."""

    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.sizes = heads, [heads * KEY_WIDTH, width]
        self.linear = ColumnLinear(inputs, sum(self.sizes))

    def forward(self, code: Tensor) -> Token:
        both = self.linear(code).split(self.sizes)
        return Token(*(each.unflatten(0, (self.heads, -1)) for each in both))


class DecoderBlock(nn.Module):
    """Cross-attention from a running state [width, P] to tokens, then a feed-forward network."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.query = ColumnLinear(width, heads * KEY_WIDTH)
        self.feed_forward = nn.Sequential(
            ColumnLinear(width, hidden), nn.ReLU(inplace=True), ColumnLinear(hidden, width)
        )

    def attention(self, state: Tensor, tokens: list[Token]) -> Tensor:
        """[tokens, heads, P], which sums to 1 over the tokens."""
        query = self.query(state).view_as(tokens[0].key)
        scores = torch.stack([(query * token.key).sum(1) for token in tokens])
        return (scores / KEY_WIDTH**0.5).softmax(0)

    def forward(self, state: Tensor, tokens: list[Token]) -> Tensor:
        merged = state.view_as(tokens[0].value)
        for share, token in zip(self.attention(state, tokens), tokens, strict=True):
            merged = torch.addcmul(merged, share[:, None], token.value)
        state = merged.flatten(0, 1)
        return state + self.feed_forward(state)
