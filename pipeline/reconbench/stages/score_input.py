"""Score the voxels or points themselves, as the `input` row."""

from functools import partial
from pathlib import Path

from reconbench.data.inputs import input_array
from reconbench.data.store import Shape, Store
from reconbench.data.tasks import Task
from reconbench.digests import random_stream
from reconbench.geometry.blocks import in_voxels, mesh_of_voxels
from reconbench.geometry.solid import Solid
from reconbench.scoring.metrics import score_mesh
from reconbench.scoring.protocols import PROTOCOLS, Protocol
from reconbench.stages.runner import Running
from reconbench.stages.score import score_cloud, write_scores


def run(job: Running, index: Path, shapes: list[str], task: Task, protocol: str) -> None:
    write_scores(job, Store.open(index).named(shapes), partial(_score, task, PROTOCOLS[protocol]))


def _score(task: Task, protocol: Protocol, shape: Shape) -> dict[str, float]:
    given = input_array(shape, task)
    if task.kind == "points":
        return score_cloud(given, shape, task, protocol)
    solid, truth, contains = (
        Solid(**shape.lattice()),
        shape.surface(task),
        partial(in_voxels, given),
    )
    mesh, random = mesh_of_voxels(given), random_stream("score", shape.id)
    return score_mesh(mesh, truth, solid.contains, protocol, random, contains, shape.labelled())
