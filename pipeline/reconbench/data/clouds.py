"""Point clouds as a scanner might give them."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from reconbench.options import Options

EXTENT = 0.55  # half the side of the cube that holds a shape, noise included


class Scanner(Options):
    """The defaults are those of training and of the tables."""

    noise: NonNegativeFloat = 0.005  # σ on each axis
    outliers: float = Field(default=0, ge=0, le=1)  # the share of points that lie anywhere
    missing: float = Field(default=0, ge=0, lt=1)  # the share of the surface cut off by a plane

    def scan(self, surface: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """[count, 3], from samples of a surface in random order.

        The draws from `random` do not depend on the faults, so a sweep varies the fault alone.
        """
        side, jitter = random.normal(size=3), random.normal(size=(count, 3))
        if self.missing:
            height = surface @ side
            surface = surface[height <= np.quantile(height, 1 - self.missing)]
        cloud = np.resize(surface, (count, 3)) + self.noise * jitter
        stray = round(self.outliers * count)
        cloud[:stray] = random.uniform(-EXTENT, EXTENT, (stray, 3))
        return cloud.astype(np.float32)


USUAL_SCANNER = Scanner()
