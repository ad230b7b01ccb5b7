"""The IoU of a field, from a few thousand of its values: far cheaper than meshing it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from reconbench.data.clouds import EXTENT
from reconbench.data.store import Shape
from reconbench.digests import random_stream
from reconbench.geometry.solid import Solid

DRAWN = 100_000
KEPT = {"inside": 800, "near": 1600, "far": 400}


@dataclass(frozen=True)
class Probes:
    """Uniform points, thinned by region and weighted to make up for it.

    A thin shape fills a hundredth of the cube, so few of an even sample would fall inside.
    """

    points: np.ndarray  # [N, 3], in the shape's own frame
    inside: np.ndarray  # [N] bool
    weights: np.ndarray  # [N]

    @classmethod
    def of(cls, shape: Shape) -> Self:
        points = random_stream("probes", shape.id).uniform(-EXTENT, EXTENT, (DRAWN, 3))
        inside = Solid(**shape.lattice()).contains(points)
        cells = ((points + 0.5) * 32).astype(int).clip(0, 31)
        near = ndimage.binary_dilation(shape.voxels(32))[tuple(cells.T)]
        regions = {"inside": inside, "near": near & ~inside, "far": ~near & ~inside}
        weights = np.zeros(DRAWN)
        for name, region in regions.items():
            kept = np.flatnonzero(region)[: KEPT[name]]
            weights[kept] = region.sum() / max(len(kept), 1)
        used = weights > 0
        return cls(points[used].astype(np.float32), inside[used], weights[used])

    def iou(self, values: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
        """One for each level, from the field's `values` at `points`."""
        predicted = values > np.array(levels)[:, None]
        both, either = (predicted & self.inside, predicted | self.inside)
        return both @ self.weights / np.maximum(either @ self.weights, 1)
