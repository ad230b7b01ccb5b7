"""Losses that several methods share."""

import torch.nn.functional as F
from torch import Tensor

from reconbench.methods.base import Losses

VOXEL_LEVELS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7)
DISTANCE_SCALE = 10.0  # networks output distances times this, which makes them about ±1
DISTANCE_LEVELS = (0.003, 0.0, -0.002, -0.003, -0.0045, -0.006, -0.01)  # of minus the distance


def occupancy_losses(logits: Tensor, inside: Tensor) -> Losses:
    """Cross-entropy of `logits` [B, ...] against labels, hard or soft."""
    logits, inside = logits.float(), inside.float()
    return {
        "loss": F.binary_cross_entropy_with_logits(logits, inside),
        "iou": soft_iou(logits.detach().sigmoid(), inside),
    }


def soft_iou(probability: Tensor, inside: Tensor) -> Tensor:
    """Needs no threshold, which is chosen only after training. Both are [B, ...] in 0..1."""
    both = (probability * inside).flatten(1).sum(1)
    return (both / ((probability + inside).flatten(1).sum(1) - both).clamp(min=1e-6)).mean()


def distance_losses(
    predicted: Tensor, distance: Tensor, emphasised: Tensor, limit: float
) -> Losses:
    """L1 on signed distances [B, N], four times as heavy where `emphasised`.

    Beyond `limit`, only the side matters. Without one, a network that is unsure where a thin
    part lies answers "outside" everywhere, since that is the median.
    """
    is_beyond = (distance.abs() > limit) & (predicted * distance.sign() > limit)
    error = (predicted - distance.clamp(-limit, limit)).abs() * ~is_beyond
    return {
        "loss": DISTANCE_SCALE * (error * (1 + 3 * emphasised)).mean(),
        "iou": soft_iou((-predicted.detach() / 0.01).sigmoid(), (distance < 0).float()),
    }
