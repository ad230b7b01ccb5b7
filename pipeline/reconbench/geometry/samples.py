"""A shape known only by points on its surface and labelled points around it."""

from typing import NamedTuple

import numpy as np

from reconbench.geometry.mesh import Surface


class Samples(NamedTuple):
    """In the normalised frame."""

    surface: Surface
    points: np.ndarray  # [N, 3]
    inside: np.ndarray  # [N] bool
    voxels: np.ndarray | None  # [32, 32, 32], if the data set has its own
