"""One task's training data and test inputs as ordinary files, for code that is not a method."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from reconbench.csv_files import write_csv
from reconbench.data.inputs import input_array
from reconbench.data.recipe import QUERY_KINDS
from reconbench.data.store import Shape, Store
from reconbench.data.tasks import Task
from reconbench.files import write_json
from reconbench.geometry.cameras import Camera
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.solid import Solid
from reconbench.stages.runner import Running

FRAME = "x right, y up, z towards the viewer. A shape's box is centred, with longest side 1."
ANSWERS = {
    True: "In the viewer's frame of the input, where the camera is at (0, 0, distance) and "
    "faces the origin. A view's pose turns the shape into that frame: points @ pose.T.",
    False: "In the shape's own frame. Voxels are indexed [x, y, z] and span ±0.5.",
}


def run(job: Running, index: Path, shapes: list[str], task: Task, stamp: dict[str, str]) -> None:
    """Of a scored shape only the input leaves, unless it is also a validation shape."""
    store, folder = Store.open(index), job.folder / "files"
    labelled, scored = store.split("train", "validation"), store.named(shapes)
    for shape in job.each(labelled):
        _write_labelled(folder / shape.split / shape.id, shape, task)
    (folder / "inputs").mkdir(exist_ok=True)
    for shape in scored:
        _write_input(folder / "inputs" / shape.id, shape, task)
    described: dict[str, object] = {**stamp, "frame": FRAME, "predictions": ANSWERS[task.is_posed]}
    if task.is_posed:
        camera = Camera(store.recipe.image_size)
        described["camera"] = asdict(camera) | {
            "focal": camera.focal * camera.size,
            "centre": camera.size / 2,
        }
    write_json(folder / "split.json", described)
    parts = [(shape.split, shape) for shape in labelled] + [("inputs", shape) for shape in scored]
    write_csv(job.output, pd.DataFrame(shape.labels() | {"folder": name} for name, shape in parts))


def _write_input(stem: Path, shape: Shape, task: Task) -> None:
    if task is Task.IMAGE:
        Image.fromarray(input_array(shape, task)).save(f"{stem}.png")
    else:
        np.save(f"{stem}.npy", input_array(shape, task))


def _write_labelled(folder: Path, shape: Shape, task: Task) -> None:
    write_mesh(folder / "truth.ply", Solid(**shape.lattice()).mesh())
    _write_input(folder / "input", shape, task)
    arrays = {f"surface_{name}": shape.read(f"surface/{name}") for name in ("points", "normals")}
    for name in ("points", "occupancy", "distance"):
        stored = shape.read(f"queries/{name}")
        arrays |= {f"{kind}_{name}": each for kind, each in zip(QUERY_KINDS, stored, strict=True)}
    np.savez(folder / "points.npz", **arrays)  # type: ignore[arg-type]
    if task is Task.IMAGE:
        for number, image in enumerate(shape.read("views/image")):
            Image.fromarray(image).save(folder / f"view{number:03}.png", compress_level=1)
        maps = {
            name: shape.read(f"views/{name}")
            for name in ("pose", "mask", "normals", "front", "back")
        }
        np.savez_compressed(folder / "views.npz", **maps)  # type: ignore[arg-type]
