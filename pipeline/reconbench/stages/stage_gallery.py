"""Draw what a model predicts after each of its stages."""

from functools import partial
from pathlib import Path

from reconbench.data.store import Shape, Store
from reconbench.geometry.mesh import Mesh
from reconbench.reporting.gallery import chosen_shapes, draw_gallery
from reconbench.stages.runner import Running
from reconbench.stages.trained import load_on_device
from reconbench.training.inference import mesh_at, stage_fields


def run(
    job: Running, index: Path, shapes: list[str], model: Path, resolution: int, coarse: int
) -> None:
    network, card = load_on_device(job, model)
    chosen = chosen_shapes(Store.open(index).named(shapes))
    fields = {shape: stage_fields(network, shape) for shape in chosen}
    count = len(fields[chosen[0]])

    def mesh(stage: int, shape: Shape) -> Mesh:
        level = (card.level or 0) if stage == count - 1 else 0  # only the last is calibrated
        return mesh_at(fields[shape][stage], level, resolution, coarse, network.task)

    rows = {f"stage {stage + 1}": partial(mesh, stage) for stage in range(count)}
    draw_gallery(job.output, chosen, rows, network.task)
