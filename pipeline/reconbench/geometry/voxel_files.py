"""binvox, and NumPy arrays of voxels or of points."""

import io
import math
import re
from typing import NamedTuple

import numpy as np

from reconbench.geometry.limits import CUT, MOST_CELLS, check_count
from reconbench.geometry.point_columns import find_coordinate_columns
from reconbench.geometry.point_files import Cloud, NoPointsError, make_cloud

ORGANISED_CHANNEL_COUNTS = (3, 4, 6, 7)  # x, y and z, then an intensity, a colour or a normal


class Voxels(NamedTuple):
    filled: np.ndarray  # [X, Y, Z] bool
    corner: np.ndarray  # [3]: the lowest one of the grid
    cell: float

    @property
    def span(self) -> np.ndarray:
        """[2, 3]: the first filled index on each axis, and one past the last."""
        used = [np.flatnonzero(self.filled.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        return np.array([(each[0], each[-1] + 1) for each in used]).T

    @property
    def bounds(self) -> np.ndarray:
        return self.corner + self.cell * self.span

    def turned(self, turn: np.ndarray) -> "Voxels":
        """By quarter turns about the origin."""
        corners = [self.corner, self.corner + self.cell * np.array(self.filled.shape)] @ turn.T
        filled = self.filled.transpose(np.abs(turn).argmax(axis=1))
        flipped = np.flip(filled, tuple(np.flatnonzero(turn.sum(axis=1) < 0)))
        return Voxels(flipped, corners.min(axis=0), self.cell)


def parse_binvox(content: bytes) -> Voxels:
    """Raises ValueError with the cause."""
    header = re.match(rb"(?s)#binvox (.{0,10000}?)^data\r?\n", content, re.MULTILINE)
    if not header:
        raise ValueError(
            "the file is empty" if not content else "truncated, or not binvox: it has no header"
        )
    fields = {b"translate": [b"0"] * 3, b"scale": [b"1"]}
    fields |= {words[0]: words[1:] for words in map(bytes.split, header[1].splitlines()) if words}
    try:
        # The specification has equal sides. trimesh writes unequal ones in this order.
        x, y, z = sides = list(map(int, fields[b"dim"]))
        corner, (scale,) = (
            np.array(fields[b"translate"], float).reshape(3),
            map(float, fields[b"scale"]),
        )
        if min(sides) < 1 or not (np.isfinite(corner).all() and 0 < scale < math.inf):
            raise ValueError
    except (KeyError, ValueError):
        raise ValueError("its header lacks a valid dim, translate or scale") from None
    check_count(x * y * z, "cells", MOST_CELLS)
    runs = np.frombuffer(content, np.uint8, offset=header.end())
    values, lengths = runs[: len(runs) // 2 * 2].reshape(-1, 2).T
    if (total := lengths.sum(dtype=np.int64)) != x * y * z:
        raise ValueError(f"truncated or damaged: it holds {total:,} of {x * y * z:,} cells")
    filled = np.repeat(values > 0, lengths).reshape(x, z, y).swapaxes(1, 2)  # y changes fastest
    return _voxels(filled, corner, scale / max(sides))


def parse_npy(content: bytes) -> Voxels | Cloud:
    """Read a grid [X, Y, Z] of unit cells, its packed bits, or points. Raise ValueError.

    Points are [N, 3 or more], [3, N], an organised cloud [H, W, 3 or more], or named fields.
    """
    file, header = io.BytesIO(content), np.lib.format
    try:
        is_first = header.read_magic(file) == (1, 0)
        shape, is_fortran, kind = (
            header.read_array_header_1_0 if is_first else header.read_array_header_2_0
        )(file)
    except Exception:  # its header is parsed as Python, which can raise nearly anything
        raise ValueError("not an .npy file" if content else "the file is empty") from None
    if kind.hasobject or not (kind.names or kind.kind in "buif"):
        raise ValueError(f"it holds {kind} and not plain numbers; pickled objects are never loaded")
    if file.tell() + math.prod(shape) * kind.itemsize > len(content):
        raise ValueError(CUT)
    array = np.frombuffer(content, kind, math.prod(shape), file.tell())
    array = array.reshape(shape, order="F" if is_fortran else "C")
    if kind.names:
        check_count(array.size, "points")
        return make_cloud(_select_coordinate_fields(array.ravel()))
    array = array.squeeze()

    if not array.size:
        raise NoPointsError("it holds no points")
    side = round(np.cbrt(8 * array.size))
    if array.ndim == 1 and kind == np.uint8 and side**3 == 8 * array.size <= MOST_CELLS:
        array = np.unpackbits(array).reshape(side, side, side)
    if array.ndim == 2 and min(array.shape) >= 3 and (array.shape[1] <= 12 or len(array) == 3):
        check_count(max(array.shape), "points")
        return make_cloud(array[:, :3] if array.shape[1] <= 12 else array.T)
    if array.ndim != 3:
        raise ValueError(
            f"an array of shape {list(shape)} is neither points [N, 3] nor voxels [X, Y, Z]"
        )
    check_count(array.size, "cells", MOST_CELLS)
    if not ((array == 0) | (array == array.max())).all():
        if kind.kind in "if" and array.shape[2] in ORGANISED_CHANNEL_COUNTS:
            return _flatten_organised_cloud(array[..., :3])
        if kind.kind == "f" and len(array) == 3:
            return _flatten_organised_cloud(np.moveaxis(array, 0, 2))
        raise ValueError(
            "its cells are not just empty (0) or filled, so it may hold distances or "
            "probabilities; save it as booleans, such as grid > 0.5"
        )
    return _voxels(array > 0, np.zeros(3), 1.0)


def _select_coordinate_fields(records: np.ndarray) -> np.ndarray:
    """Return the points [N, 3] of a structured array [N]. Raise ValueError if it has none."""
    columns = {}
    for name in records.dtype.names or ():
        if (field := records[name]).dtype.kind not in "uif":
            continue
        if field.ndim == 1:
            columns[name] = field
        elif field.shape[1:] == (3,):
            columns |= {f"{name}:{axis}": field[:, axis] for axis in range(3)}
    names = list(columns)
    indices = [0, 1, 2] if names == ["f0", "f1", "f2"] else find_coordinate_columns(names)
    if not indices:
        raise ValueError(f"expected numeric fields x, y and z, got {records.dtype}")
    return np.column_stack([columns[names[index]] for index in indices])


def _flatten_organised_cloud(pixels: np.ndarray) -> Cloud:
    """Return the points of `pixels` [H, W, 3]. Raise ValueError if they are a batch of clouds."""
    check_count(pixels.size // 3, "points")
    cloud = make_cloud(pixels.reshape(-1, 3))
    if not cloud.warnings and min(pixels.shape[:2]) > 1:
        # Adjacent pixels see adjacent points. In a batch, or a grid of values, they are unrelated.
        points = cloud.points.reshape(pixels.shape)
        step = max(np.median(np.linalg.norm(np.diff(points, axis=a), axis=2)) for a in (0, 1))
        if step > 0.75 * np.linalg.norm(cloud.points.std(axis=0)):
            raise ValueError(
                f"its {pixels.shape[0]} × {pixels.shape[1]} points are not ordered like a depth "
                "image, so it may be a batch of clouds, or a grid of distances or probabilities; "
                "save one cloud as [N, 3], or voxels as booleans"
            )
    return cloud


def _voxels(filled: np.ndarray, corner: np.ndarray, cell: float) -> Voxels:
    if not filled.any():
        raise ValueError("no cell is filled")
    return Voxels(np.ascontiguousarray(filled), corner, cell)
