"""The compiled loops behind batches."""

import numpy as np

from reconbench.geometry.cameras import REACH
from reconbench.geometry.vectors import compiled

STORED = 128  # cells a side, over ±0.5


@compiled
def posed_cells(bits: np.ndarray, pose: np.ndarray, side: int) -> np.ndarray:
    """A shape's packed voxels → the cells of a grid over ±REACH whose centres are in it, posed."""
    inside = np.zeros((side, side, side), np.bool_)
    centres = ((np.arange(side) + 0.5) * (2 / side) - 1) * (REACH * STORED)
    for i in range(side):
        for j in range(side):
            u = centres[i] * pose[0, 0] + centres[j] * pose[1, 0] + STORED / 2
            v = centres[i] * pose[0, 1] + centres[j] * pose[1, 1] + STORED / 2
            w = centres[i] * pose[0, 2] + centres[j] * pose[1, 2] + STORED / 2
            for k in range(side):
                along = centres[k]
                x, y, z = u + along * pose[2, 0], v + along * pose[2, 1], w + along * pose[2, 2]
                if 0 <= x < STORED and 0 <= y < STORED and 0 <= z < STORED:
                    cell = (int(x) * STORED + int(y)) * STORED + int(z)
                    inside[i, j, k] = bits[cell >> 3] & (128 >> (cell & 7))
    return inside


@compiled
def recoloured(images: np.ndarray, mixing: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """uint8 [B, H, W, 3], by rows [B, 3, 3] that sum to 1 and then powers [B, 3] → 0..1."""
    result = np.ones(images.shape, np.float32)
    for b in range(len(images)):
        given, made = images[b].reshape(-1, 3), result[b].reshape(-1, 3)
        for n in range(len(given)):
            red, green, blue = given[n, 0], given[n, 1], given[n, 2]
            if red & green & blue != 255:  # most of a picture is white, and stays so
                for c in range(3):
                    mixed = mixing[b, c, 0] * red + mixing[b, c, 1] * green + mixing[b, c, 2] * blue
                    made[n, c] = np.float32(mixed * (1 / 255)) ** np.float32(gamma[b, c])
    return result
