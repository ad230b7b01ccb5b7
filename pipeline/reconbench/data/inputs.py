"""What a method is given of a shape at test time."""

import numpy as np

from reconbench.data.clouds import USUAL_SCANNER, Scanner
from reconbench.data.store import TEST_VIEW, Shape
from reconbench.data.tasks import Task
from reconbench.digests import random_stream


def input_array(shape: Shape, task: Task, scanner: Scanner = USUAL_SCANNER) -> np.ndarray:
    """An image [H, W, 3] uint8, voxels [S, S, S] bool, or points [K, 3]."""
    if task.kind == "voxels":
        return shape.voxels(task.size)
    if task.kind == "points":
        return scanner.scan(
            shape.read("surface/points"), task.size, random_stream("cloud", shape.id)
        )
    return shape.read("views/image", TEST_VIEW)
