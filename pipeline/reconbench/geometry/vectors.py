"""3-vectors as tuples, for compiled loops: arrays there would be allocated on the heap."""

import numpy as np

from reconbench.geometry.compilation import compile_kernel

Vector = tuple[float, float, float]
compiled = compile_kernel()


@compiled
def row(array: np.ndarray, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@compiled
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled
def times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def unit(a: Vector) -> Vector:
    """Zero stays zero."""
    return times(a, 1 / max(np.sqrt(dot(a, a)), 1e-150))
