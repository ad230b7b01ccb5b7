"""Spherical maps: how far a ray from the enclosing sphere travels towards the centre.

A map is [B, 1, elevation, azimuth], in radii: 0 on the sphere, and 1 where nothing is hit.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from reconbench.geometry.cameras import REACH


def spherical_map(points: Tensor, present: Tensor, side: int) -> Tensor:
    """Each ray stops at the outermost of the `points` [B, N, 3] in its direction."""
    radius = points.norm(dim=-1).clamp(min=1e-6)
    x, y, z = points.unbind(-1)
    turns = torch.stack([(y / radius).clamp(-1, 1).acos(), (torch.atan2(x, z) + math.pi) / 2])
    row, column = (turns * (side / math.pi)).long().clamp(0, side - 1)
    reached = points.new_zeros(len(points), side * side)
    reached.scatter_reduce_(1, row * side + column, radius * present / REACH, "amax")
    return (1 - reached).clamp(min=0).view(-1, 1, side, side)


def points_of_map(sphere: Tensor, fineness: int = 1) -> Tensor:
    """Where the rays stop: [B, (side × fineness)², 3]."""
    sphere = F.interpolate(sphere, scale_factor=fineness, mode="bilinear")
    side = sphere.shape[-1]
    angles = (torch.arange(side, device=sphere.device) + 0.5) * (math.pi / side)
    down, around = torch.meshgrid(angles, 2 * angles - math.pi, indexing="ij")
    rays = torch.stack([down.sin() * around.sin(), down.cos(), down.sin() * around.cos()], dim=-1)
    return rays.view(-1, 3) * ((1 - sphere.flatten(1)) * REACH)[..., None]


def wrap(sphere: Tensor, margin: int) -> Tensor:
    """Pad all round: continuing in azimuth, and repeating the poles."""
    sphere = F.pad(sphere, (margin, margin, 0, 0), mode="circular")
    return F.pad(sphere, (0, 0, margin, margin), mode="replicate")
