"""`normalised_relu` on a CPU, in two passes each way where PyTorch's operators take a dozen."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reconbench.geometry.compilation import compile_kernel

MOMENTUM, EPSILON = 0.1, 1e-5  # PyTorch's
_kernel = compile_kernel(fastmath={"contract"})


class NormalisedRelu(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        scale: Tensor,
        shift: Tensor,
        running_mean: Tensor,
        running_variance: Tensor,
        is_learning: bool,
    ) -> Tensor:
        rows, result = _rows(x), torch.empty(x.shape)
        mean, variance = running_mean.numpy(), running_variance.numpy()
        if is_learning:
            count, running = x.shape[0] * x.shape[1], (mean, variance)
            mean, variance = _moments(rows, x.shape[2])
            for kept, new in zip(
                running, (mean, variance * count / max(count - 1, 1)), strict=True
            ):
                kept += MOMENTUM * (new - kept)
        spread = np.sqrt(variance + EPSILON)
        gain = scale.detach().numpy() / spread
        offset = shift.detach().numpy() - mean * gain
        _forward(rows, gain, offset, _rows(result))
        context.save_for_backward(x)
        context.constants = mean.copy(), spread, gain, offset, is_learning
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        result = torch.empty(gradient.shape)
        arrays = _rows(*context.saved_tensors), _rows(gradient), _rows(result)
        of_scale, of_shift = map(torch.from_numpy, _backward(*arrays, *context.constants))
        return result, of_scale, of_shift, None, None, None


def _rows(x: Tensor) -> np.ndarray:
    """[B, N, C] → [B, N / k, k·C], so that a row of few channels still fills some vectors."""
    batch, count, channels = x.shape
    fold = math.gcd(count, 1 << (128 // channels).bit_length())
    return x.detach().contiguous().numpy().reshape(batch, count // fold, fold * channels)


@_kernel
def _moments(x: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    sums, squares = np.zeros(x.shape[2]), np.zeros(x.shape[2])  # double, as they nearly cancel
    for b in range(len(x)):
        for n in range(x.shape[1]):
            for c in range(x.shape[2]):
                value = np.float64(x[b, n, c])
                sums[c] += value
                squares[c] += value * value
    mean, variance = np.zeros(channels, np.float32), np.zeros(channels, np.float32)
    count = x.size // channels
    for c in range(channels):
        mean[c] = exact = sums[c::channels].sum() / count
        variance[c] = max(squares[c::channels].sum() / count - exact * exact, 0.0)
    return mean, variance


@_kernel
def _forward(x: np.ndarray, gain: np.ndarray, offset: np.ndarray, result: np.ndarray) -> None:
    for b in range(len(x)):
        times, plus = _tiled(gain[b], x), _tiled(offset[b], x)
        for n in range(x.shape[1]):
            for c in range(x.shape[2]):
                value = x[b, n, c] * times[c] + plus[c]
                result[b, n, c] = np.float32(0) if value < 0 else value


@_kernel
def _backward(
    x: np.ndarray,
    gradient: np.ndarray,
    result: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    gain: np.ndarray,
    offset: np.ndarray,
    is_learning: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Fills `result` with the gradient of `x`, and returns those of the scale and the shift."""
    of_scale, of_shift = np.zeros_like(gain), np.zeros_like(gain)
    channels, centre, zero = len(mean), _tiled(mean, x), np.float32(0)
    # What reaches x through the statistics: a constant, and a multiple of x less its mean.
    constant, slope = np.zeros_like(mean), np.zeros_like(mean)
    for b in range(len(x)):
        times, plus = _tiled(gain[b], x), _tiled(offset[b], x)
        sums, products = np.zeros_like(centre), np.zeros_like(centre)
        for n in range(x.shape[1]):
            for c in range(x.shape[2]):
                value, given = x[b, n, c], gradient[b, n, c]
                passed = given if value * times[c] + plus[c] > 0 else zero
                result[b, n, c] = passed * times[c]
                sums[c] += passed
                products[c] += passed * (value - centre[c])
        for c in range(channels):
            of_shift[b, c] = sums[c::channels].sum()
            of_scale[b, c] = products[c::channels].sum() / spread[c]
            constant[c] += of_shift[b, c] * gain[b, c] * channels / x.size
            slope[c] += of_scale[b, c] * gain[b, c] / spread[c] * channels / x.size
    if is_learning:
        plus, times = _tiled(constant, x), _tiled(slope, x)
        for b in range(len(x)):
            for n in range(x.shape[1]):
                for c in range(x.shape[2]):
                    result[b, n, c] -= plus[c] + times[c] * (x[b, n, c] - centre[c])
    return of_scale, of_shift


@_kernel
def _tiled(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    tiled = np.empty(like.shape[2], np.float32)
    for c in range(len(tiled)):
        tiled[c] = values[c % len(values)]
    return tiled
