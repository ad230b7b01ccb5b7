"""Draw each row's pictures beside the held-out views, in colour and in depth."""

from pathlib import Path

import numpy as np

from reconbench.data.scenes.store import Scene, Split
from reconbench.files import read_json
from reconbench.reporting.contact_sheet import draw_sheet
from reconbench.stages.renders import read_render
from reconbench.stages.runner import Running

MOST_SCENES = 10


def run(
    job: Running, scenes: dict[str, Path], split: Split, seen: list[str], rows: dict[str, Path]
) -> None:
    """Of many scenes it takes an even spread, and never looks at a score."""
    names = list(scenes)[:: -(-len(scenes) // MOST_SCENES)]
    colours, depths = {}, {}
    for name in job.each(names, "scene"):
        number, truth = next(iter(Scene.open(scenes[name]).held_out(split).items()))
        views = [
            read_render(path, name, number, truth.camera) if name in read_json(path) else None
            for path in rows.values()
        ]
        label = f"{name}\n{'seen' if name in seen else 'unseen'}"
        colours[label] = [view.colour if view else None for view in (*views, truth)]
        limits = np.quantile(truth.depth[truth.depth > 0], [0.01, 0.99])
        depths[label] = [_shaded(view.depth, limits) if view else None for view in (*views, truth)]
    draw_sheet(job.folder / "depth.png", depths, [*rows, "truth"])
    draw_sheet(job.output, colours, [*rows, "truth"])


def _shaded(depth: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Near is bright, and no depth is red."""
    grey = np.interp(depth, limits, [245, 40]).astype(np.uint8)
    return np.where(depth[..., None] > 0, grey[..., None], np.array([200, 40, 40], np.uint8))
