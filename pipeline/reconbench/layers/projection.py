"""Between images and the space in front of the camera, differentiably."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from reconbench.geometry.cameras import Camera
from reconbench.layers.grids import sample_grid


def back_project(depth: Tensor, camera: Camera) -> Tensor:
    """Distances along the rays [B, 1, H, W] → points [B, H·W, 3]."""
    rays, eye = _rays_and_eye(camera, depth.device)
    return eye + rays * depth.flatten(1)[..., None]


def project(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """Points [B, N, 3] → image positions [B, N, 2] in -1..1 (right, down), and depths [B, N]."""
    x, y, z = points.unbind(-1)
    ahead = camera.distance - z
    scale = 2 * camera.focal / ahead
    return torch.stack([x * scale, -y * scale], dim=-1), (x * x + y * y + ahead * ahead).sqrt()


def sample_image(maps: Tensor, positions: Tensor) -> Tensor:
    """Bilinear samples [B, N, C] of `maps` [B, C, H, W] at image positions [B or 1, N, 2]."""
    with torch.autocast(maps.device.type, enabled=False):
        if maps.is_cpu and maps.shape[1] >= 8:  # enough channels to be worth gathering as rows
            at = F.pad(positions.flip(-1), (0, 1)).expand(len(maps), -1, -1)
            return sample_grid(maps[..., None], at)
        at = positions[:, None].expand(len(maps), -1, -1, -1)
        return F.grid_sample(maps.float(), at, align_corners=False)[:, :, 0].mT


def rotate(points: Tensor, rotation: Tensor) -> Tensor:
    """[B, N, 3] by [B, 3, 3], in float32 under mixed precision too."""
    with torch.autocast(points.device.type, enabled=False):
        return points @ rotation.mT


@cache
def _rays_and_eye(camera: Camera, device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):  # training may use what inference cached
        rays = torch.tensor(camera.rays().reshape(-1, 3), dtype=torch.float32, device=device)
        return rays, torch.tensor([0, 0, camera.distance], device=device)
