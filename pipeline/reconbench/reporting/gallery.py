"""A picture of inputs, predictions and truths."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from reconbench.data.inputs import input_array
from reconbench.data.store import Shape
from reconbench.data.tasks import Task
from reconbench.digests import digest
from reconbench.geometry.blocks import mesh_of_points, mesh_of_voxels
from reconbench.geometry.cameras import Camera, turn
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.render import Light, render
from reconbench.geometry.solid import Solid
from reconbench.reporting.contact_sheet import draw_sheet

PER_ROLE = 5
CAMERA = Camera(192, focal=1.65)
# From the input's own viewpoint, any prediction with the right outline would look right.
ASIDE = turn(azimuth=35, elevation=10)
FROM_ABOVE = turn(azimuth=35, elevation=25)
DOT = 0.015  # the side of the cube that stands for a point
MOST_DOTS = 10_000


def chosen_shapes(shapes: list[Shape]) -> list[Shape]:
    """Choose seen and then novel shapes, by name and not by score.

    Every class appears once before any appears twice. If one role has fewer than `PER_ROLE`
    shapes, the other fills its columns.
    """
    shuffled = sorted(shapes, key=lambda shape: digest("gallery", shape.id), reverse=True)
    seen, novel = (
        _interleave_classes([shape for shape in shuffled if shape.role == role])
        for role in ("seen", "novel")
    )
    seen = seen[: max(PER_ROLE, 2 * PER_ROLE - len(novel))]
    return seen + novel[: 2 * PER_ROLE - len(seen)]


def _interleave_classes(shapes: list[Shape]) -> list[Shape]:
    """Order `shapes` as the last of each class, then the last but one of each, and so on."""
    by_class = defaultdict(list)
    for shape in shapes:
        by_class[shape.category].append(shape)
    rounds = zip_longest(*map(reversed, by_class.values()))
    return [shape for shape in chain.from_iterable(rounds) if shape is not None]


def draw_gallery(
    path: Path, shapes: list[Shape], rows: Mapping[str, Callable[[Shape], Mesh]], task: Task
) -> None:
    """The inputs, then `rows`, then the truths."""
    lines = {"input": [picture_of_input(shape, task) for shape in shapes]}
    lines |= {name: [picture_of(of(shape), task) for shape in shapes] for name, of in rows.items()}
    lines["truth"] = [picture_of(mesh_of_truth(shape, task), task) for shape in shapes]
    draw_sheet(path, lines, [f"{shape.role}\n{shape.category}" for shape in shapes], inches=1.1)


def turned(mesh: Mesh, task: Task) -> Mesh:
    """As it is shown. A stray part must not pass the camera."""
    within = mesh.with_vertices(mesh.vertices.clip(-1.5, 1.5))
    return within.rotated(ASIDE if task.is_posed else FROM_ABOVE)


def picture_of(mesh: Mesh, task: Task) -> np.ndarray:
    mesh = mesh if len(mesh.faces) else mesh_of_points(mesh.vertices[:MOST_DOTS], DOT)
    return render(turned(mesh, task), CAMERA, Light(colour=(0.95, 1.1, 1.3))).image


def picture_of_input(shape: Shape, task: Task) -> np.ndarray:
    if task is Task.IMAGE:
        return input_array(shape, task)
    return picture_of(mesh_of_input(shape, task), task)


def mesh_of_input(shape: Shape, task: Task) -> Mesh:
    """Of voxels, or of points, which have no faces."""
    given = input_array(shape, task)
    return mesh_of_voxels(given) if task.kind == "voxels" else Mesh.empty().with_vertices(given)


def mesh_of_truth(shape: Shape, task: Task) -> Mesh:
    return Solid(**shape.lattice()).mesh().rotated(shape.frame(task))
