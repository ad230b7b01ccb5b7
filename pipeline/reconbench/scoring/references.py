"""The rows that learn nothing, and so show the floor and the ceiling of a table."""

from collections.abc import Iterator

import numpy as np

from reconbench.data.store import TEST_VIEW, Shape
from reconbench.geometry.cameras import REACH
from reconbench.geometry.marching import mesh_of_grid
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.solid import Solid

THUMBNAIL = 32
CONTRAST = 8 / 255  # on validation shapes, this beats both plain RGB and a gentler slope


def true_mesh(shape: Shape, resolution: int) -> Mesh:
    """The true field, read on the grid on which every method's field is meshed.

    The field is flat away from the surface, so it is read densely: a coarse pass would miss
    thin parts that the grid can hold.
    """
    solid, pose = Solid(**shape.lattice()), shape.pose()
    cell = 2 * REACH / resolution
    points = (shape.surface().points + REACH) / cell
    first, last = np.floor(points.min(axis=0)) - 2, np.ceil(points.max(axis=0)) + 2
    nodes = np.stack(np.meshgrid(*map(np.arange, first, last + 1), indexing="ij"), axis=-1)
    values = -solid.signed_distance((nodes.reshape(-1, 3) * cell - REACH) @ pose)
    return mesh_of_grid(values.reshape(nodes.shape[:3]), first * cell - REACH, cell)


def retrieved_meshes(shapes: list[Shape], training: list[Shape], on_white: bool) -> Iterator[Mesh]:
    """For each shape, the training shape with the nearest view, posed as in that view."""
    wanted = np.concatenate(
        [_describe(s.read("views/image", TEST_VIEW)[None], on_white) for s in shapes]
    )
    best = np.full(len(shapes), np.inf)
    match = np.zeros((len(shapes), 2), int)  # training shape and view
    for number, candidate in enumerate(training):
        views = _describe(candidate.read("views/image"), on_white)
        distances = (views**2).sum(axis=1) - 2 * wanted @ views.T  # up to a constant per line
        closer = distances.min(axis=1) < best
        best[closer] = distances.min(axis=1)[closer]
        match[closer, 0], match[closer, 1] = number, distances.argmin(axis=1)[closer]
    for number, view in match:
        yield Solid(**training[number].lattice()).mesh().rotated(training[number].pose(view))


def _describe(images: np.ndarray, on_white: bool) -> np.ndarray:
    """uint8 [V, H, W, 3] → [V, D]. Contrast with white saturates, so outline outweighs colour."""
    if on_white:
        pixels = np.minimum((255 - images.min(axis=-1, keepdims=True)) * CONTRAST, 1)
    else:
        pixels = images / 255
    block = images.shape[1] // THUMBNAIL
    blocks = pixels.reshape(len(images), THUMBNAIL, block, THUMBNAIL, block, -1)
    return blocks.mean(axis=(2, 4)).reshape(len(images), -1)
