"""Draw some inputs beside each row's prediction and the truth."""

from functools import partial
from pathlib import Path

from reconbench.data.store import Store
from reconbench.data.tasks import Task
from reconbench.files import read_json, write_json
from reconbench.reporting.gallery import chosen_shapes, draw_gallery
from reconbench.stages.predictions import read_prediction
from reconbench.stages.runner import Running


def run(job: Running, index: Path, rows: dict[str, Path], task: Task) -> None:
    scored = read_json(next(iter(rows.values())))
    shapes = chosen_shapes(Store.open(index).named(scored))
    write_json(job.folder / "shapes.json", [shape.id for shape in shapes])
    predictions = {name: partial(read_prediction, listing) for name, listing in rows.items()}
    draw_gallery(job.output, shapes, predictions, task)
