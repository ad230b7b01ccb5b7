"""Copies and near-duplicates among shapes, whatever their files' format, units or triangles.

A shape's fingerprint is its distance to the nodes of a coarse lattice. Two shapes are duplicates if
those distances agree near their surfaces. Comparing every pair would not scale, so a k-d tree and
then a coarser descriptor rule out pairs first. Both give lower bounds, so they miss no duplicate.
A copy that is rotated by any angle is found by its signature instead.
"""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from reconbench.data.fingerprints import MAX_STEPS, STEP_SIZE
from reconbench.data.splits import SHARES
from reconbench.data.store import Shape

# In longest sides. Rounding the furniture to a hundredth of that side moves it by up to 0.004, and
# its closest shapes of different groups are 0.0075 apart.
MAX_RMS_DISTANCE = 0.006
MAX_RELATIVE_RMS_DISTANCE = 0.015  # in shortest sides, so that rods and slabs are told apart
ROUNDING_ERROR = 0.0005  # in a file's own units: that of coordinates with three decimals
MIN_TOLERANCE = 0.001  # in longest sides; a flat shape's shortest side is zero
MAX_SIGNATURE_DISTANCE = 0.002
BLOCK_SIZE = 3  # nodes per axis that one value of a descriptor averages
CANDIDATES_PER_BATCH = 256
Partition = tuple[str, str]  # a role and a split


class DuplicateIndex:
    """Finds a shape's duplicates among `fingerprints`, which take 460 MB for 50,000 shapes.

    `box_sides` [N, 3] are the sides of each shape's bounding box, in the units of its file.
    """

    def __init__(self, fingerprints: Sequence[np.ndarray], box_sides: np.ndarray) -> None:
        self.fingerprints = fingerprints
        tolerances = MAX_RELATIVE_RMS_DISTANCE * box_sides.min(axis=1) + ROUNDING_ERROR
        self.tolerances = np.clip(
            tolerances / box_sides.max(axis=1), MIN_TOLERANCE, MAX_RMS_DISTANCE
        )
        descriptors, orbit_sums = zip(*map(_compute_descriptors, fingerprints), strict=True)
        self.descriptors, self.tree = np.array(descriptors), KDTree(orbit_sums)
        near_node_counts = [np.count_nonzero(values < MAX_STEPS) for values in fingerprints]
        # The Euclidean distance between fingerprints that amounts to an RMS distance of 1.
        self.scales = np.sqrt(near_node_counts) / STEP_SIZE

    def find_duplicates(self, index: int, is_eligible: np.ndarray) -> list[int]:
        """Return the duplicates of shape `index` among those for which `is_eligible` is true."""
        max_radius = MAX_RMS_DISTANCE * self.scales[index]
        nearby = np.array(self.tree.query_ball_point(self.tree.data[index], max_radius))
        nearby = nearby[is_eligible[nearby]]
        tolerances = np.maximum(self.tolerances[nearby], self.tolerances[index])
        radii = tolerances * np.minimum(self.scales[nearby], self.scales[index])
        gaps = np.linalg.norm(self.descriptors[nearby] - self.descriptors[index], axis=1)
        if not (is_candidate := gaps <= radii).any():
            return []
        candidates, duplicates = nearby[is_candidate], []
        own = self.fingerprints[index]
        # In float64 these sums of integers are exact, so no machine decides otherwise.
        variants = _list_orientations(own, max_radius).astype(float)  # [V, nodes]
        for start in range(0, len(candidates), CANDIDATES_PER_BATCH):
            batch = candidates[start : start + CANDIDATES_PER_BATCH]
            others = np.array([self.fingerprints[other].ravel() for other in batch], float)
            squared_norms = np.einsum("bn,bn->b", others, others) + variants[0] @ variants[0]
            squared_gaps = squared_norms - 2 * (others @ variants.T).max(axis=1)
            batch_radii = radii[is_candidate][start : start + CANDIDATES_PER_BATCH]
            duplicates += batch[squared_gaps <= batch_radii**2].tolist()
        return duplicates


def separate_duplicates(
    shapes: Sequence[Shape], listed_ids: Collection[str]
) -> tuple[dict[str, Shape], dict[str, str]]:
    """Choose the shapes to drop, so that no two duplicates differ in their split or role.

    `listed_ids` are the shapes whose split the data set or a split file gives. Returns the kept
    duplicate of each shape to drop, by id, and a new name for each group that has a duplicate in
    another group of its split. A shape is dropped only for a duplicate that is itself kept.
    """
    box_sides = np.ptp([shape.read("source_bounds") for shape in shapes], axis=1)
    index = DuplicateIndex([shape.read("fingerprint") for shape in shapes], box_sides)
    signatures = KDTree([shape.read("signature") for shape in shapes])
    solids = _label_solids(shapes)
    _, partitions = np.unique([f"{s.role}/{s.split}" for s in shapes], return_inverse=True)
    is_pending, is_repeat = np.ones(len(shapes), bool), np.zeros(len(shapes), bool)
    originals, groups = dict[str, Shape](), dict[str, str]()
    for number in _order_by_priority(shapes, listed_ids, is_pending, is_repeat):
        shape, is_pending[number] = shapes[number], False
        is_foreign = partitions != partitions[number]
        is_eligible = is_pending & (is_foreign | ~is_repeat)
        is_copy, signature = solids == solids[number], signatures.data[number]
        is_copy[signatures.query_ball_point(signature, MAX_SIGNATURE_DISTANCE, np.inf)] = True
        copies = np.flatnonzero(is_eligible & is_copy)
        is_eligible[copies] = False
        for other in (*copies, *index.find_duplicates(number, is_eligible)):
            if is_foreign[other]:
                originals[shapes[other].id], is_pending[other] = shape, False
            else:
                groups.setdefault(shapes[other].group, groups.setdefault(shape.group, shape.group))
                is_repeat[other] = True
    return originals, groups


def _label_solids(shapes: Sequence[Shape]) -> np.ndarray:
    """Label shapes [N] alike if their voxels are equal, as when only their hidden parts differ."""
    first_indices: dict[bytes, int] = {}
    labels = np.arange(len(shapes))
    for index, shape in enumerate(shapes):
        if (voxels := shape.read("voxels/128")).any():
            labels[index] = first_indices.setdefault(hashlib.sha1(voxels.data).digest(), index)
    return labels


def _order_by_priority(
    shapes: Sequence[Shape],
    listed_ids: Collection[str],
    is_pending: np.ndarray,
    is_repeat: np.ndarray,
) -> Iterator[int]:
    """Yield the index of each shape that is still pending. The caller updates both arrays.

    Listed test shapes come first, then listed validation shapes, then seen and novel classes.
    Within a role the splits take turns by their shares, so that many copies empty none of them.
    """
    queues: dict[Partition, deque[int]] = defaultdict(deque)
    for number, shape in enumerate(shapes):
        queues[shape.role, shape.split].append(number)
    for partition in (("seen", "test"), ("novel", "test"), ("seen", "validation")):
        yield from (n for n in queues[partition] if shapes[n].id in listed_ids and is_pending[n])
    for role, shares in SHARES.items():
        distinct_counts = Counter[str]()
        while splits := [split for split in shares if queues[role, split]]:
            split = min(
                splits, key=lambda name: (distinct_counts[name] / shares[name], shares[name])
            )
            if is_pending[number := queues[role, split].popleft()]:
                distinct_counts[split] += not is_repeat[number]
                yield number


def _list_orientations(fingerprint: np.ndarray, radius: float) -> np.ndarray:
    """Return `fingerprint` under the 48 swaps and flips of axes that exporters apply: [48, nodes].

    A shape with three mirror planes gives only itself, since an upright and a flat box, or a pole
    and a pipe, are alike when turned without being copies.
    """
    signed = fingerprint.astype(np.int16)
    if all(np.linalg.norm(np.flip(signed, axis) - signed) <= radius for axis in range(3)):
        return fingerprint.reshape(1, -1)
    return fingerprint.take(_make_orientation_indices(len(fingerprint)))


@cache
def _make_orientation_indices(side: int) -> np.ndarray:
    """Return the flat indices [48, side³] that swap and flip the axes of a cube."""
    indices = np.arange(side**3).reshape(side, side, side)
    return np.array(
        [
            indices.transpose(axes)[::x, ::y, ::z].ravel()
            for axes in permutations(range(3))
            for x, y, z in product((1, -1), repeat=3)
        ]
    )


def _compute_descriptors(fingerprint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return block sums [343] and orbit sums [20] that no swap or flip of axes changes.

    Both are scaled so that the distance between two shapes' values is at most that between their
    fingerprints. Sorting within an orbit can only lessen it.
    """
    side = len(fingerprint) // BLOCK_SIZE
    blocks = fingerprint.astype(np.float32)
    for _ in range(3):
        blocks = np.moveaxis(blocks.reshape(side, BLOCK_SIZE, *blocks.shape[1:]).sum(axis=1), 0, 2)
    sums, orbits = blocks.ravel() / BLOCK_SIZE**1.5, _label_orbits(side)
    orbit_sums = np.bincount(orbits, sums) / np.sqrt(np.bincount(orbits))
    return sums[np.lexsort((sums, orbits))], orbit_sums


@cache
def _label_orbits(side: int) -> np.ndarray:
    """Label the cells [side³] of a cube alike if a swap or flip of axes maps one to the other."""
    offsets = np.sort(np.abs(np.indices((side,) * 3).reshape(3, -1).T - side // 2), axis=1)
    return np.unique(offsets, axis=0, return_inverse=True)[1].ravel()
