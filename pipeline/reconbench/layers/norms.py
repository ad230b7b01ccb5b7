"""Batch norm, a scale and shift, and ReLU, as one layer."""

import torch
from torch import Tensor, nn


def normalised_relu(x: Tensor, norm: nn.Module, scale: Tensor, shift: Tensor) -> Tensor:
    """[B, N, C], by `scale` and `shift` [B, C]. `norm` holds the running statistics."""
    statistics = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
    is_watched = torch.overrides.has_torch_function((x,))  # as when processes share a batch
    if x.is_cpu and x.dtype == torch.float32 and not is_watched:
        from reconbench.layers import norm_kernels  # late, since planning has no use for Numba

        return norm_kernels.NormalisedRelu.apply(
            x, scale.float(), shift.float(), *statistics, norm.training
        )
    normal = nn.functional.batch_norm(x.flatten(0, 1), *statistics, training=norm.training)
    return torch.addcmul(shift[:, None], normal.view_as(x), scale[:, None]).relu_().to(x.dtype)


class NormalisedRelu2d(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        pixels = x.movedim(1, -1)
        rows = pixels.reshape(1, -1, x.shape[1])
        rows = normalised_relu(rows, self, self.weight[None], self.bias[None])
        return rows.view(pixels.shape).movedim(-1, 1)
