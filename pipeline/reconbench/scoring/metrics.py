"""Chamfer distance, normal consistency, F-score and IoU of one prediction."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from reconbench.errors import BadFileError
from reconbench.geometry.inside import contains
from reconbench.geometry.mesh import Mesh, Surface
from reconbench.geometry.nearest import both_ways, nearest
from reconbench.scoring.protocols import F_SCORE_DISTANCE, Protocol

EMPTY_DISTANCE = math.sqrt(3)  # the diagonal of the unit cube
MAX_COORDINATE = 2e18  # in the normalised frame; squared distances must fit in float32
NEAR_SURFACE_EXPONENTS = (-6, -2)  # of the distances at which very thin shapes are compared


def check_coordinate_range(path: object, vertices: np.ndarray) -> None:
    """Raise `BadFileError` for `path` if normalised `vertices` [V, 3] are too far to be scored."""
    if (coordinate := np.abs(vertices).max(initial=0)) > MAX_COORDINATE:
        raise BadFileError(
            path,
            f"a coordinate is {coordinate:.3g} times the size of the truth, and the limit is "
            f"{MAX_COORDINATE:g}",
        )


def score_mesh(
    predicted: Mesh,
    truth: Surface,
    truth_contains: Callable[[np.ndarray], np.ndarray],
    protocol: Protocol,
    random: np.random.Generator,
    predicted_contains: Callable[[np.ndarray], np.ndarray] | None = None,
    labelled: tuple[np.ndarray, np.ndarray] | None = None,
) -> dict[str, float]:
    """Both are in the truth's normalised frame. Nothing is aligned.

    The raw means come along, so that any convention can be derived later. An empty prediction
    gets the worst score on every count, so failing never helps. `labelled` points, with whether
    each is inside the truth, take the place of the protocol's own for IoU.
    """
    failed = len(predicted.faces) == 0
    if failed:
        accuracy = completeness = np.array([EMPTY_DISTANCE])
        consistency = iou = 0.0
    else:
        samples = predicted.sample(len(truth.points), random)
        (accuracy, forward), (completeness, backward) = both_ways(samples.points, truth.points)
        consistency = (
            _agreement(samples, truth, forward) + _agreement(truth, samples, backward)
        ) / 2
        points = labelled[0] if labelled else _iou_points(truth, protocol, random)
        predicted_contains = predicted_contains or partial(contains, predicted)
        in_truth = labelled[1] if labelled else truth_contains(points)
        iou = _compute_iou(predicted_contains(points), in_truth)
        if math.isnan(iou):  # both shapes are too thin to hold any of the points
            points = np.concatenate([_sample_near(samples, random), _sample_near(truth, random)])
            iou = _compute_iou(predicted_contains(points), truth_contains(points))
        if math.isnan(iou):  # both are lines, which coincide to within the sample spacing or not
            spacing = nearest(truth.points[::2], truth.points[1::2])[0].mean()
            iou = float(max(accuracy.mean(), completeness.mean()) <= spacing)
    return _scores(accuracy, completeness, consistency, iou, protocol) | {"failed": int(failed)}


def score_points(points: np.ndarray, truth: Surface, protocol: Protocol) -> dict[str, float]:
    """A cloud has no normals and no inside, so its NC and IoU are blank."""
    (accuracy, _), (completeness, _) = both_ways(points, truth.points)
    return _scores(accuracy, completeness, math.nan, math.nan, protocol) | {"failed": 0}


def _scores(
    accuracy: np.ndarray,
    completeness: np.ndarray,
    consistency: float,
    iou: float,
    protocol: Protocol,
) -> dict[str, float]:
    accuracy, completeness = both = accuracy.astype(float), completeness.astype(float)
    precision, recall = (np.mean(distances < F_SCORE_DISTANCE) for distances in both)
    scores = {
        "cd": protocol.factor * sum(np.mean(distances**protocol.power) for distances in both),
        "nc": consistency,
        "fs": 2 * precision * recall / max(precision + recall, 1e-12),
        "iou": iou,
        "accuracy": accuracy.mean(),
        "completeness": completeness.mean(),
        "accuracy_squared": np.mean(accuracy**2),
        "completeness_squared": np.mean(completeness**2),
    }
    return {name: float(value) for name, value in scores.items()}


def _compute_iou(in_prediction: np.ndarray, in_truth: np.ndarray) -> float:
    """Compute the IoU of two sets of labels [N]. It is NaN if both sets are empty."""
    union_count = np.count_nonzero(in_prediction | in_truth)
    return np.count_nonzero(in_prediction & in_truth) / union_count if union_count else math.nan


def _sample_near(surface: Surface, rng: np.random.Generator) -> np.ndarray:
    """Offset each sample along its normal, to either side, by a log-uniform distance."""
    count = len(surface.points)
    offsets = 10 ** rng.uniform(*NEAR_SURFACE_EXPONENTS, count) * rng.choice([-1, 1], count)
    return surface.points + offsets[:, None] * surface.normals


def _agreement(source: Surface, target: Surface, closest: np.ndarray) -> float:
    cosines = np.einsum("nd,nd->n", source.normals, target.normals.take(closest, axis=0))
    return min(float(np.abs(cosines).mean(dtype=np.float64)), 1.0)


def _iou_points(truth: Surface, protocol: Protocol, random: np.random.Generator) -> np.ndarray:
    count = protocol.iou_points
    if protocol.iou_cube:
        return random.uniform(-protocol.iou_cube, protocol.iou_cube, (count, 3))
    # SDFNet's bands: half within 0.03 of the surface, 30% out to 0.1, and 20% anywhere.
    close, banded = count // 2, count * 8 // 10
    heights = np.r_[random.uniform(0, 0.03, close), random.uniform(0.03, 0.1, banded - close)]
    heights *= random.choice([-1, 1], banded)
    feet = random.integers(len(truth.points), size=banded)
    near = truth.points[feet] + heights[:, None] * truth.normals[feet]
    reach = np.abs(truth.points).max() + 0.1
    return np.concatenate([near, random.uniform(-reach, reach, (count - banded, 3))])
