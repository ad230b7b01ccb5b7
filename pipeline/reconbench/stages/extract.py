"""Mesh a model's prediction for each scored shape."""

from pathlib import Path

from reconbench.data.store import Shape, Store
from reconbench.geometry.mesh import Mesh
from reconbench.stages.predictions import count_written, record_level, write_predictions
from reconbench.stages.runner import Running
from reconbench.stages.trained import load_on_device
from reconbench.training.inference import LEVEL_LOWERED_WARNING, field_for, mesh_at


def run(
    job: Running, index: Path, shapes: list[str], model: Path, resolution: int, coarse: int
) -> None:
    network, card = load_on_device(job, model)
    scored = Store.open(index).named(shapes)
    first = count_written(job, scored)

    def extract_mesh(shape: Shape) -> Mesh:
        mesh = mesh_at(field_for(network, shape), card.level or 0, resolution, coarse, network.task)
        record_level(job.output, shape, is_lowered=LEVEL_LOWERED_WARNING in mesh.warnings)
        return mesh

    write_predictions(job, scored, map(extract_mesh, scored[first:]), first)
