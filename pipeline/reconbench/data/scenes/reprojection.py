"""Measure how well the depth maps of a scene's views agree under given poses.

Points of each view are projected into the other views. A point matches if it lies on the surface
that the other view measured, and conflicts if it lies in front of it, where that view saw empty
space. An occluded point, or one outside the image, is no evidence either way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reconbench.digests import random_stream
from reconbench.geometry.rgbd import View

MAP_RESOLUTION = 96  # maximum number of pixels along a side of a subsampled depth map
SAMPLE_COUNT = 6000  # over all pairs of views
MAX_PAIR_OFFSET = 8  # between the indices of two views that are compared
TOLERANCE, CLOSE_TOLERANCE = 0.03, 0.01  # as fractions of the depth
MIN_RAY_COSINE = -0.5  # rays more than 120° apart are taken to hit opposite sides of a surface
MIN_VIEWS_TO_TRIM = 4


class Agreement(NamedTuple):
    """The mean number of other views in which a point matches, matches closely or conflicts."""

    matches: float
    close_matches: float
    conflicts: float
    # Without the worst view, since a real rig may have one miscalibrated camera.
    trimmed_conflict_rate: float

    @property
    def overlap(self) -> float:
        return self.matches + self.conflicts

    @property
    def score(self) -> float:
        return self.matches - self.conflicts

    @property
    def conflict_rate(self) -> float:
        return self.conflicts / self.overlap if self.overlap else 0


class DepthSamples:
    """A fixed random sample of points, each with a source view and a target view."""

    def __init__(self, views: list[View], oversampling: int = 1) -> None:
        """`views` must be at least two, each with some depth."""
        view_count, rng = len(views), random_stream("reprojection")
        # A border of zeros receives the points that project outside the image.
        self.maps = np.zeros((view_count, MAP_RESOLUTION + 2, MAP_RESOLUTION + 2))
        self.focals, self.centres = np.zeros((2, view_count, 2))
        points = []
        for index, view in enumerate(views):
            stride = -(-max(view.depth.shape) // MAP_RESOLUTION)
            depth, camera = view.depth[::stride, ::stride], view.camera
            self.maps[index, 1 : depth.shape[0] + 1, 1 : depth.shape[1] + 1] = depth
            self.focals[index] = np.divide(camera.focal, stride)
            self.centres[index] = np.divide(camera.centre, stride) + 1
            pixels = rng.choice(
                np.flatnonzero(view.depth), oversampling * SAMPLE_COUNT // view_count
            )
            rows, columns = np.unravel_index(pixels, view.depth.shape)
            rays = np.c_[(np.c_[columns, rows] - camera.centre) / camera.focal, np.ones(len(rows))]
            points.append(rays * view.depth[rows, columns, None])
        self.points = np.concatenate(points)  # [N, 3] in the source camera's frame
        self.median_depth = float(np.median(self.points[:, 2]))
        self.sources = np.repeat(np.arange(view_count), len(points[0]))
        offsets = np.unique(np.arange(-MAX_PAIR_OFFSET, MAX_PAIR_OFFSET + 1) % view_count)[1:]
        self.targets = (self.sources + rng.choice(offsets, len(self.points))) % view_count
        self.sample_weight = len(offsets) / len(self.points)
        # A conflict is judged against the minimum depth of 3×3 pixels, which allows for edges,
        # slopes and noise.
        self.min_maps = np.where(self.maps > 0, self.maps, np.inf)
        for axis in (1, 2):
            self.min_maps = np.min([np.roll(self.min_maps, n, axis) for n in (-1, 0, 1)], axis=0)

    def apply_poses(self, poses: np.ndarray) -> "Reprojection":
        """Express each point in its target camera's frame, under `poses` [V, 4, 4]."""
        sources, targets = poses[self.sources, :3], poses[self.targets, :3]
        rays = np.einsum("nij,nj->ni", sources[..., :3], self.points)
        baselines = sources[..., 3] - targets[..., 3]
        rotated = (np.einsum("nji,nj->in", targets[..., :3], v) for v in (rays, baselines))
        return Reprojection(self, poses, *rotated)


@dataclass(frozen=True)
class Reprojection:
    """Depth samples in their target cameras' frames, for any scale of the poses' translations."""

    samples: DepthSamples
    poses: np.ndarray  # [V, 4, 4]
    rays: np.ndarray  # [3, N] from the source camera to the point
    baselines: np.ndarray  # [3, N] from the target camera to the source camera

    @property
    def relative_baseline(self) -> float:
        """The mean distance between two cameras, over the median depth."""
        return float(np.linalg.norm(self.baselines, axis=0).mean()) / self.samples.median_depth

    def measure_agreement(self, translation_scale: float = 1) -> Agreement:
        """Measure all pairs of views, with the translations multiplied by `translation_scale`."""
        by_view = self._count_points(translation_scale, TOLERANCE)
        totals = trimmed = by_view.sum(axis=0) / 2  # each point is counted for two views
        if len(by_view) >= MIN_VIEWS_TO_TRIM:
            trimmed = totals - by_view[np.argmin(by_view[:, 0] - by_view[:, 2])]
        matches, close_matches, conflicts = totals.tolist()
        trimmed_rate = float(trimmed[2] / max(trimmed[0] + trimmed[2], 1e-9))
        return Agreement(matches, close_matches, conflicts, trimmed_rate)

    def measure_views(self, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each view's overlap [V] and conflict rate [V], at another `tolerance`."""
        matches, _, conflicts = self._count_points(1, tolerance).T
        overlaps = matches + conflicts
        return overlaps * len(overlaps) / 2, conflicts / np.maximum(overlaps, 1e-9)

    def measure_relief(self, translation_scale: float) -> float:
        """Return how far the matching points depart from one plane, over the median depth.

        This is the 98th percentile of their distances from the least-squares plane.
        """
        indices = self._classify_points(translation_scale, TOLERANCE)[1]
        poses = self.poses[self.samples.sources[indices], :3]
        points = np.einsum("nij,nj->ni", poses[..., :3], self.samples.points[indices])
        points += translation_scale * poses[..., 3]
        points -= points.mean(axis=0)
        normal = np.linalg.eigh(points.T @ points)[1][:, 0]
        return float(np.quantile(np.abs(points @ normal), 0.98)) / self.samples.median_depth

    def _count_points(self, scale: float, tolerance: float) -> np.ndarray:
        """Return [V, 3]: the matches, close matches and conflicts in each view's pairs."""
        samples, view_count = self.samples, len(self.poses)
        counts = [
            np.bincount(np.r_[samples.sources[indices], samples.targets[indices]], None, view_count)
            for indices in self._classify_points(scale, tolerance)
        ]
        return samples.sample_weight * np.column_stack(counts)

    def _classify_points(self, scale: float, tolerance: float) -> tuple[np.ndarray, ...]:
        """Return the indices of the points that match, that match closely, and that conflict."""
        samples, points = self.samples, self.rays + scale * self.baselines
        depths, targets = np.maximum(points[2], 1e-9), samples.targets
        pixels = (points[:2] / depths).T * samples.focals[targets] + samples.centres[targets]
        columns, rows = pixels.round().clip(0, MAP_RESOLUTION + 1).astype(int).T
        visible = np.flatnonzero((samples.maps[targets, rows, columns] > 0) & (points[2] > 0))
        points, rays, depths = points[:, visible], self.rays[:, visible], depths[visible]
        pixel_indices = targets[visible], rows[visible], columns[visible]

        errors = np.abs(depths / samples.maps[pixel_indices] - 1)
        lengths = np.sqrt(np.square(points).sum(0) * np.square(rays).sum(0))
        errors[(points * rays).sum(0) < MIN_RAY_COSINE * lengths] = np.inf
        is_in_front = depths < (1 - tolerance) * samples.min_maps[pixel_indices]
        return visible[errors < tolerance], visible[errors < CLOSE_TOLERANCE], visible[is_in_front]
