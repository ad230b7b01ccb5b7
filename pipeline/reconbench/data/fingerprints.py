"""A shape's fingerprint and signature, from which `duplicates` tells whether two are the same."""

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.solid import BAND, compute_face_distances

# No setting changes these, so the same shapes are duplicates at every preset.
CELLS_PER_UNIT = 16
NODES_PER_AXIS = 21  # ±0.5 and the band, centred so that a flipped shape gives a flipped array
MAX_STEPS = 250  # the value at BAND cells and beyond
STEP_SIZE = BAND / CELLS_PER_UNIT / MAX_STEPS  # in longest sides
SIGNATURE_FACE_COUNT = 32


def compute_fingerprint(mesh: Mesh) -> np.ndarray:
    """Return the distance from each node to the normalised `mesh`, in steps: [21, 21, 21] uint8."""
    vertices = mesh.vertices * CELLS_PER_UNIT + NODES_PER_AXIS // 2
    distances = compute_face_distances(vertices, mesh.faces, (NODES_PER_AXIS,) * 3)
    return np.round(distances * (MAX_STEPS / BAND)).astype(np.uint8)


def compute_signature(mesh: Mesh) -> np.ndarray:
    """Return lengths [66], in diameters, that no rotation changes while the faces keep their order.

    They are the surface's standard deviations along its principal axes, and the distances from
    evenly spaced faces to the surface's centroid and to the next such face.
    """
    corners = mesh.vertices.take(mesh.faces.T, axis=0)  # [3, F, 3]
    # The midpoints of its edges give a triangle's first and second moments exactly.
    midpoints = ((corners + np.roll(corners, 1, axis=0)) / 2).reshape(-1, 3)
    weights = np.tile(mesh.face_areas, 3) if mesh.area else None
    centre = np.average(midpoints, axis=0, weights=weights)
    variances = np.linalg.eigvalsh(np.cov(midpoints.T, aweights=weights, bias=True))
    face_indices = np.linspace(0, len(mesh.faces) - 1, SIGNATURE_FACE_COUNT, dtype=int)
    landmarks = corners[:, face_indices].mean(axis=0)
    offsets = np.concatenate([landmarks - centre, np.diff(landmarks, axis=0)])
    lengths = np.concatenate([np.sqrt(variances.clip(0)), np.linalg.norm(offsets, axis=1)])
    diameter = 2 * np.linalg.norm(mesh.vertices - centre, axis=1).max()
    return (lengths / diameter).astype(np.float32)
