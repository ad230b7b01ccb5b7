"""Batches of one scene each: its coloured points, and patches of its pictures with their rays."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from reconbench.data.batches import Batch
from reconbench.digests import random_stream
from reconbench.geometry.rgbd import Pinhole, View
from reconbench.options import Options

Arrays = dict[str, np.ndarray]
"""As in a batch, which has the first four only for a method that takes points.

points   [N, 3] in metres          origins  [B, 3]
colours  [N, 3] in 0..1            rays     [B, S, S, 3] of length 1 along their camera's axis
sources  [N] into `eyes`           picture  [B, 3, S, S] in 0..1
eyes     [V, 3]                    depth    [B, 1, S, S] 0 where it is unknown
"""


class Sampling(Options):
    """What a training step reads. The defaults are X-NeRF's."""

    side: int = Field(default=40, ge=16)  # of a patch, in rays; LPIPS halves it four times
    spacing: PositiveInt = 1  # pixels from ray to ray
    cell: PositiveFloat | None = 0.004  # each view's points are averaged in these; None for none
    turn_chance: float = Field(default=0.15, ge=0, le=1)
    turn_degrees: tuple[float, float, float] = (180, 9, 9)  # at most, about x, y and z
    leave_out_chance: float = Field(default=0, ge=0, le=1)  # that the patches' view is no input
    crop_margin: NonNegativeFloat | None = None  # metres of input around the patches; None for all


def input_of(views: list[View], cell: float) -> Batch:
    """All the views' points, as a method gets them at test time."""
    return _as_batch(_merged([_averaged(view, cell) for view in views], views))


def _averaged(view: View, cell: float) -> np.ndarray:
    """[N, 6]: the mean position and colour of the view's points in each cell."""
    points, colours = view.cloud()
    if not len(points):
        return np.zeros((0, 6), np.float32)
    cells = np.floor(points / cell).astype(np.int64)
    cells -= cells.min(axis=0)
    which = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_inverse=True)[1]
    sums = np.stack([np.bincount(which, each) for each in (*points.T, *colours.T / 255)], axis=1)
    return (sums / np.bincount(which)[:, None]).astype(np.float32)


def _merged(clouds: list[np.ndarray], views: list[View]) -> Arrays:
    cloud = np.concatenate(clouds)
    return {
        "points": cloud[:, :3],
        "colours": cloud[:, 3:],
        "sources": np.repeat(np.arange(len(clouds)), list(map(len, clouds))),
        "eyes": np.array([view.camera.eye for view in views]),
    }


def _as_batch(arrays: Arrays) -> Batch:
    tensors = {name: torch.from_numpy(np.ascontiguousarray(each)) for name, each in arrays.items()}
    return {name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}


@dataclass
class Patches(torch.utils.data.Dataset):
    """Batch number n depends on `name` and n alone, so a resumed run sees the same data."""

    scenes: list[list[View]]
    sampling: Sampling
    size: int  # patches per batch, dealt out to the views in turn
    name: tuple[str | int, ...]
    augment: bool

    def __post_init__(self) -> None:
        if cell := self.sampling.cell:
            self.clouds = [[_averaged(view, cell) for view in views] for views in self.scenes]

    def __getitem__(self, step: int) -> Batch:
        random, sampling = random_stream("patches", self.name, step), self.sampling
        visit, place = divmod(step, len(self.scenes))
        scene = random_stream("order", self.name, visit).permutation(len(self.scenes))[place]
        views = self.scenes[scene]
        given = shown = random.permutation(len(views))
        if random.random() < sampling.leave_out_chance:
            shown, given = given[:1], given[1:]
        patches = []
        for number in range(self.size):
            slot, view = divmod(number, len(shown))
            name = (int(scene), int(shown[view]), slot)
            patches.append(
                (views[shown[view]], self._pixels(views[shown[view]], name, visit, random))
            )

        arrays = _rays_and_labels(patches)
        if sampling.cell:
            clouds = [self._cropped(self.clouds[scene][view], patches) for view in given]
            arrays |= _merged(clouds, [views[view] for view in given])
        motion = np.eye(3)
        if random.random() < sampling.turn_chance:
            for axis, angle in enumerate(
                np.radians(random.uniform(-1, 1, 3) * sampling.turn_degrees)
            ):
                cos, sin = np.cos(angle), np.sin(angle)
                motion = np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], axis, (0, 1)) @ motion
        if self.augment:
            motion[0] *= random.choice([-1, 1])
            _recolour(arrays, random)
        for key in arrays.keys() & {"points", "eyes", "origins", "rays"}:
            arrays[key] = arrays[key] @ motion.T.astype(np.float32)
        arrays["picture"] = np.moveaxis(arrays["picture"], -1, 1)
        return _as_batch(arrays)

    def _pixels(
        self, view: View, name: tuple, visit: int, random: np.random.Generator
    ) -> np.ndarray:
        """[S, S, 2]: the view's next tile, shifted by up to half of itself."""
        side, size = self.sampling.side, np.array(view.camera.size)
        spacing = max(min(self.sampling.spacing, *(size // side)), 1)
        span = side * spacing
        tiles = list(product(*(range(math.ceil(each / span)) for each in size)))
        epoch, place = divmod(visit, len(tiles))
        tile = tiles[random_stream("tiles", self.name, name, epoch).permutation(len(tiles))[place]]
        corner = np.multiply(tile, span) + random.integers(-(span // 2), span // 2 + 1, 2)
        corner = corner.clip(0, np.maximum(size - span + spacing - 1, 0))
        offsets = np.stack(np.meshgrid(*[np.arange(side) * spacing] * 2), axis=-1)
        return np.minimum(corner + offsets, size - 1)

    def _cropped(self, cloud: np.ndarray, patches: list[tuple[View, np.ndarray]]) -> np.ndarray:
        if (margin := self.sampling.crop_margin) is None:
            return cloud
        keep = np.zeros(len(cloud), bool)
        for view, pixels in patches:
            normals = _sides(view.camera, pixels)
            keep |= (normals @ cloud[:, :3].T > normals @ view.camera.eye[:, None] - margin).all(0)
        return cloud[keep]


def _sides(camera: Pinhole, pixels: np.ndarray) -> np.ndarray:
    """[4, 3]: the inward normals of the pyramid that a patch sees."""
    corners = camera.rays(pixels[[0, 0, -1, -1], [0, -1, -1, 0]])
    normals = np.cross(corners, np.roll(corners, -1, axis=0))
    return (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32)


def _rays_and_labels(patches: list[tuple[View, np.ndarray]]) -> Arrays:
    return {
        "origins": np.stack([view.camera.eye for view, _ in patches]),
        "rays": np.stack([view.camera.rays(pixels) for view, pixels in patches]),
        "picture": np.stack([view.colour[at[..., 1], at[..., 0]] / 255 for view, at in patches]),
        "depth": np.stack([view.depth[None, at[..., 1], at[..., 0]] for view, at in patches]),
    }


def _recolour(arrays: Arrays, random: np.random.Generator) -> None:
    """The channels in a random order, each with its own gamma, in input and labels alike."""
    order, gamma = random.permutation(3), np.exp(random.uniform(-0.3, 0.3, 3)).astype(np.float32)
    for key in arrays.keys() & {"colours", "picture"}:
        arrays[key] = arrays[key][..., order] ** gamma
