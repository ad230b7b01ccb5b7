"""Calibrated cameras with colour and depth, in metres.

A camera looks along its z, with x to the right and y down. Depth is that z, and a pixel's centre
has whole coordinates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Pinhole:
    size: tuple[int, int]  # width, height
    focal: tuple[float, float]
    centre: tuple[float, float]
    pose: np.ndarray  # [4, 4] from the camera to the world

    @property
    def eye(self) -> np.ndarray:
        return self.pose[:3, 3]

    def pixels(self) -> np.ndarray:
        """[H, W, 2]: the column and the row of each."""
        return np.stack(np.meshgrid(*map(np.arange, self.size)), axis=-1)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """[..., 2] → [..., 3] in the world, of such length that eye + depth · ray is the point."""
        return ((pixels - self.centre) / self.focal) @ self.pose[:3, :2].T + self.pose[:3, 2]

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[N, 3] → pixels [N, 2] and depths [N]. Pixels mean nothing where the depth is not > 0."""
        seen = (points - self.eye) @ self.pose[:3, :3]
        return seen[:, :2] / np.maximum(seen[:, 2:], 1e-9) * self.focal + self.centre, seen[:, 2]

    def resized(self, size: tuple[int, int]) -> Self:
        scale = np.divide(size, self.size)
        focal, centre = scale * self.focal, scale * np.add(self.centre, 0.5) - 0.5
        return replace(self, size=size, focal=tuple(focal), centre=tuple(centre))

    def moved(self, motion: np.ndarray) -> Self:
        return replace(self, pose=motion @ self.pose)


@dataclass(frozen=True)
class View:
    camera: Pinhole
    colour: np.ndarray  # [H, W, 3] uint8
    depth: np.ndarray  # [H, W] float32; 0 where it is unknown

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """The point [N, 3] and the colour [N, 3] of each pixel that has a depth."""
        known = self.depth > 0
        rays = self.camera.rays(self.camera.pixels()[known])
        return self.camera.eye + self.depth[known, None] * rays, self.colour[known]
