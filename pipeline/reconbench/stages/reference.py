"""Make the meshes of the `retrieval` and `truth` rows."""

from pathlib import Path

from reconbench.data.store import Store
from reconbench.scoring.references import retrieved_meshes, true_mesh
from reconbench.stages.predictions import write_predictions
from reconbench.stages.runner import Running


def run(
    job: Running,
    index: Path,
    shapes: list[str],
    row: str,
    resolution: int = 0,
    on_white: bool = True,
) -> None:
    store = Store.open(index)
    scored = store.named(shapes)
    if row == "truth":
        write_predictions(job, scored, (true_mesh(shape, resolution) for shape in scored))
    else:
        write_predictions(job, scored, retrieved_meshes(scored, store.split("train"), on_white))
