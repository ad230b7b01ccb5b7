"""CD, NC, F-score and IoU of a pair of meshes, at 100,000 samples."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from benchmarks import inputs
from benchmarks.timing import Case, Work, timed
from reconbench.geometry.inside import contains
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.solid import solidify
from reconbench.scoring.metrics import score_mesh
from reconbench.scoring.protocols import F_SCORE_DISTANCE, METRICS, PROTOCOLS

TARGET = 5
SAMPLES, PAIRS = 100_000, 4
PROTOCOL = PROTOCOLS["onet"]


def cases() -> Iterator[Case]:
    for title, predict in {"near": _wobbled, "far apart": _blob}.items():
        baseline, ours = (partial(timed, partial(_side, f, predict)) for f in (_scipy, _ours))
        compared = "the largest gap in a score; CD's is a share"
        yield Case(f"{PAIRS} pairs, {title}", baseline, ours, _differ, 0.03, compared)


def _wobbled(truth: Mesh) -> Mesh:
    return truth.with_vertices(truth.vertices + 0.008 * np.sin(9 * truth.vertices[:, [1, 2, 0]]))


def _blob(truth: Mesh) -> Mesh:
    return inputs.of_trimesh(trimesh.creation.icosphere(5, 0.3))


def _side(score: Callable[..., list[float]], predict: Callable[[Mesh], Mesh]) -> Work:
    truths = [solidify(mesh, 128).mesh() for mesh in inputs.pieces(PAIRS)]
    arrays = [[(each.vertices, each.faces) for each in (predict(t), t)] for t in truths]
    return lambda: [score(*pair) for pair in arrays]


def _ours(*arrays: tuple[np.ndarray, np.ndarray]) -> list[float]:
    (predicted, truth), random = (Mesh(*each) for each in arrays), np.random.default_rng(0)
    surface = truth.sample(SAMPLES, random)
    scores = score_mesh(predicted, surface, partial(contains, truth), PROTOCOL, random)
    return [scores[metric] for metric in METRICS]


def _scipy(*arrays: tuple[np.ndarray, np.ndarray]) -> list[float]:
    meshes = [trimesh.Trimesh(*each, process=False) for each in arrays]
    samples = [trimesh.sample.sample_surface(mesh, SAMPLES, seed=0) for mesh in meshes]
    clouds = [(s[0], mesh.face_normals[s[1]]) for mesh, s in zip(meshes, samples, strict=True)]
    means, cosines, shares = [], [], []
    for (points, normals), (targets, target_normals) in (clouds, clouds[::-1]):
        distances, closest = cKDTree(targets).query(points)
        means.append(distances.mean())
        cosines.append(np.abs((normals * target_normals[closest]).sum(axis=1)).mean())
        shares.append(np.mean(distances < F_SCORE_DISTANCE))
    points = np.random.default_rng(0).uniform(-0.55, 0.55, (PROTOCOL.iou_points, 3))
    first, second = (mesh.contains(points) for mesh in meshes)  # by Embree
    f_score = 2 * shares[0] * shares[1] / max(sum(shares), 1e-12)
    iou = np.sum(first & second) / np.sum(first | second)
    return [PROTOCOL.factor * sum(means), np.mean(cosines), f_score, iou]


def _differ(theirs: list[list[float]], ours: list[list[float]]) -> float:
    """Each side draws its own samples."""
    gaps = np.abs(np.subtract(theirs, ours))
    gaps[:, 0] /= np.array(theirs)[:, 0]
    return float(gaps.max())
