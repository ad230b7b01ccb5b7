"""The solid that tables use as the truth, which has none of a mesh's hidden surfaces."""

import numpy as np

from reconbench.digests import random_stream
from reconbench.geometry.mesh import Mesh, Surface
from reconbench.geometry.nearest import nearest
from reconbench.geometry.rays import AXIS_ROTATIONS, cast_rays
from reconbench.scoring.metrics import score_mesh
from reconbench.scoring.protocols import F_SCORE_DISTANCE, METRICS, Protocol

RESOLUTION = 256
PROBE_COUNT = 2000
PROBE_OFFSET = 1e-4  # from the surface, to each side
MAX_HIDDEN_FRACTION = 0.01  # of a truth's area, up to which its two forms score alike


def may_have_hidden_surface(truth: Mesh, surface: Surface) -> bool:
    """Return whether enough of the samples `surface` of `truth` see out along no axis.

    This takes a small fraction of the time of `score_against_solid`, which gives the exact answer.
    """
    points, normals = surface.points[:PROBE_COUNT], surface.normals[:PROBE_COUNT]
    offsets = PROBE_OFFSET * normals
    probes = np.stack([points + offsets, points - offsets], axis=1)  # [N, 2, 3]
    for rotation in AXIS_ROTATIONS:
        hits = cast_rays(truth.rotated(rotation), probes.reshape(-1, 3) @ rotation.T)
        probes = probes[np.isfinite(hits.distance).reshape(-1, 2).all(axis=1)]
        if len(probes) <= MAX_HIDDEN_FRACTION * len(points):
            return False
    return True


def score_against_solid(
    predicted: Mesh, truth: Mesh, protocol: Protocol, sample_count: int
) -> dict[str, float]:
    """Score `predicted` as a table does, against the solid of the normalised `truth`.

    `hidden_fraction` in the result is the fraction of the area of `truth` inside that solid.
    """
    from reconbench.geometry.solid import solidify  # SciPy is slow to import

    solid, rng = solidify(truth, RESOLUTION), random_stream("score")
    solid_mesh = solid.mesh()
    scores = score_mesh(
        predicted, solid_mesh.sample(sample_count, rng), solid.contains, protocol, rng
    )
    distances, _ = nearest(truth.sample(PROBE_COUNT, rng).points, solid_mesh.vertices)
    hidden_fraction = float(np.mean(distances > F_SCORE_DISTANCE))
    return {metric: scores[metric] for metric in METRICS} | {"hidden_fraction": hidden_fraction}
