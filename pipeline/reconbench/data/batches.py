"""Batches of inputs and their labels, streamed from the shards."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from reconbench.data.clouds import USUAL_SCANNER, Scanner
from reconbench.data.inputs import input_array
from reconbench.data.recipe import QUERY_KINDS, Recipe
from reconbench.data.store import Shape, unpacked
from reconbench.data.tasks import Task
from reconbench.digests import random_stream

Batch = dict[str, Tensor]
"""The input is `image`, `grid` or `cloud`. Everything is in the task's frame.

image     [B, 3, H, W] in 0..1       pose      [B, 3, 3] from the shape's frame
grid      [B, S, S, S] bool, ±0.5    cloud     [B, K, 3]
mask      [B, 1, H, W] coverage      points    [B, N, 3]
front     [B, 1, H, W] 0 off mask    distance  [B, N] signed, negative inside
back      [B, 1, H, W]               surface   [B, M, 3]
normals   [B, 3, H, W]               inside    [B, 1, S, S, S] bool over ±REACH
"""

STORED_SCALES = {"mask": 255, "normals": 127}
MOST_KEPT_BYTES = 2**30
MOST_KEPT_SHAPES = 1000  # of more, too small a share would fit to be worth the memory


@dataclass(frozen=True)
class Needs:
    """What a training phase reads besides the input."""

    maps: tuple[str, ...] = ()  # of mask, front, back, normals
    queries: dict[str, int] = field(default_factory=dict)  # points per shape, by kind
    surface: int = 0  # points per shape
    posed_cells: int = 0  # the side of `inside`
    task: Task = Task.IMAGE


def image_tensor(image: np.ndarray) -> Tensor:
    """uint8 [..., H, W, 3] → [..., 3, H, W]: the one way that a picture enters a network."""
    return torch.from_numpy(image).movedim(-1, -3) / 255


def input_of(
    shape: Shape, with_pose: bool = False, task: Task = Task.IMAGE, scanner: Scanner = USUAL_SCANNER
) -> Batch:
    """All that a method may see at test time. Only an oracle gets the pose."""
    batch = batch_of(input_array(shape, task, scanner), task)
    return batch | {"pose": torch.from_numpy(shape.pose()[None])} if with_pose else batch


def batch_of(given: np.ndarray, task: Task) -> Batch:
    """One input, as `input_array` gives it."""
    if task is Task.IMAGE:
        return {"image": image_tensor(given[None])}
    return {"grid" if task.kind == "voxels" else "cloud": torch.from_numpy(given[None])}


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset):
    """Batch number n depends on `name` and n alone, so a resumed run sees the same data, and
    processes that each take a `share` of it see what one would."""

    shapes: list[Shape]
    recipe: Recipe
    needs: Needs
    size: int
    name: tuple[str | int, ...]
    augment: bool
    share: slice = field(default_factory=lambda: slice(None))

    @cached_property
    def kept(self) -> "_Kept":
        return _Kept(MOST_KEPT_BYTES if len(self.shapes) <= MOST_KEPT_SHAPES else 0)

    def __getitem__(self, step: int) -> Batch:
        samples = []
        for position in range(step * self.size, (step + 1) * self.size)[self.share]:
            random = random_stream("batch", self.name, position)
            epoch, place = divmod(position, len(self.shapes))
            shape = self.shapes[_shuffled(len(self.shapes), self.name, epoch)[place]]
            # Views are stored in random order, so taking them in turn shows each equally often.
            sample = self._sample(shape, epoch % self.recipe.views, random)
            sample = _mirrored(sample) if self.augment and random.random() < 0.5 else sample
            if side := self.needs.posed_cells:
                bits = self.kept.read(shape, "voxels/128")
                sample["inside"] = _kernels().posed_cells(bits, sample["pose"], side)[None]
            samples.append(sample)
        arrays = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if "image" in batch:
            images = arrays["image"]
            batch["image"] = (
                self._recoloured(images, step) if self.augment else image_tensor(images)
            )
        for name in self.needs.maps:
            channels = batch[name].movedim(-1, 1) if name == "normals" else batch[name][:, None]
            batch[name] = channels.contiguous().float().div_(STORED_SCALES.get(name, 1))
        return batch

    def _recoloured(self, images: np.ndarray, step: int) -> Tensor:
        """Random mixes of the channels, each with its own gamma. White stays white."""
        random, size = random_stream("colours", self.name, step), self.size
        mixing = random.dirichlet(np.ones(3), (size, 3))
        gamma = np.exp(random.uniform(-0.5, 0.5, (size, 1)) + random.uniform(-0.3, 0.3, (size, 3)))
        own = (np.ascontiguousarray(each[self.share]) for each in (mixing, gamma))
        return torch.from_numpy(_kernels().recoloured(images, *own)).movedim(-1, 1)

    def _sample(
        self, shape: Shape, view: int, random: np.random.Generator
    ) -> dict[str, np.ndarray]:
        def window(count: int, stored: int) -> slice:
            start = int(random.random() * (max(stored - count, 0) + 1))
            return slice(start, start + count)

        def surface(count: int) -> np.ndarray:
            return read("surface/points", run=window(count, self.recipe.surface_samples))

        task, read = self.needs.task, partial(self.kept.read, shape)
        if task.kind == "voxels":
            sample = {"grid": unpacked(read(f"voxels/{task.size}"), task.size)}
        elif task.kind == "points":
            sample = {"cloud": USUAL_SCANNER.scan(surface(task.size), task.size, random)}
        else:
            sample = {name: read(f"views/{name}", view) for name in ("image", *self.needs.maps)}
        pose = sample["pose"] = read("views/pose")[view] if task.is_posed else shape.frame(task)
        runs = {
            QUERY_KINDS.index(kind): window(count, self.recipe.queries)
            for kind, count in self.needs.queries.items()
            if count
        }
        if runs:
            for name in ("points", "distance"):
                parts = [read(f"queries/{name}", kind, run=run) for kind, run in runs.items()]
                sample[name] = np.concatenate(parts)
            sample["points"] = sample["points"] @ pose.T
        if self.needs.surface:
            sample["surface"] = surface(self.needs.surface) @ pose.T
        return sample


class _Kept:
    """The first bytes read stay in memory. Epochs go round, so evicting would gain nothing."""

    def __init__(self, room: int) -> None:
        self.arrays: dict[tuple, np.ndarray] = {}
        self.room = room

    def read(self, shape: Shape, name: str, *index: int, run: slice = slice(None)) -> np.ndarray:
        if (key := (shape.id, name, *index)) not in self.arrays:
            if self.room <= 0:
                return shape.read(name, *index, run)
            self.arrays[key] = shape.read(name, *index)
            self.room -= self.arrays[key].nbytes
        return self.arrays[key][run]


@lru_cache(4)
def _shuffled(count: int, name: tuple[str | int, ...], epoch: int) -> np.ndarray:
    return random_stream("order", name, epoch).permutation(count)


def _mirrored(sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name in sample.keys() & {"image", "mask", "front", "back", "normals"}:
        sample[name] = sample[name].take(np.arange(len(sample[name]))[::-1], axis=1)
    for name in sample.keys() & {"normals", "points", "surface", "cloud"}:
        sample[name][..., 0] *= -1
    if "grid" in sample:
        sample["grid"] = sample["grid"][::-1]
    sample["pose"] = sample["pose"] * np.array([[-1], [1], [1]], np.float32)
    return sample


def _kernels() -> ModuleType:
    from reconbench.data import batch_kernels  # late, since planning has no use for Numba

    return batch_kernels
