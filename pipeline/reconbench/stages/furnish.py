"""Render one RGB-D scene from a data set's shapes."""

import contextlib
from pathlib import Path

from reconbench.data.loading import load_shape
from reconbench.data.scenes.furnished import furnish
from reconbench.data.source import Item, source_named
from reconbench.digests import random_stream
from reconbench.errors import BadFileError
from reconbench.geometry.cameras import UPRIGHT
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.samples_to_solid import solid_of
from reconbench.stages.runner import Running


def run(
    job: Running, dataset: str, shapes: list[Item], number: int, width: int, place: Path | None
) -> None:
    source, meshes = source_named(dataset), []
    source.fetch(place, job.progress)  # does nothing, unless the cache has been emptied
    for item in shapes:
        with contextlib.suppress(BadFileError, ValueError):  # skipped, as in the data set
            shape = load_shape(source, item, place)
            if not isinstance(shape, Mesh):
                shape = solid_of(shape, 64).mesh().rotated(UPRIGHT[item.up])
            meshes.append(shape)
    furnish(meshes, width, random_stream("furnish", number)).save(job.output)
