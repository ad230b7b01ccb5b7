"""How a row's pictures of the held-out views are stored."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from reconbench.data.scenes.store import Scene, Split
from reconbench.files import atomic, write_json
from reconbench.geometry.rgbd import Pinhole, View
from reconbench.stages.runner import Running

Viewer = Callable[[Pinhole], View]


def write_renders(
    job: Running,
    scenes: dict[str, Path],
    split: Split,
    viewer_of: Callable[[str, list[View]], Viewer],
) -> None:
    """`viewer_of` gets a scene's name and its given views. Of a held-out view, only its camera."""
    for name in job.each(list(scenes), "scene"):
        scene = Scene.open(scenes[name]).recentre()
        draw = viewer_of(name, scene.given(split))
        for number, truth in scene.held_out(split).items():
            view, (colour, depth) = draw(truth.camera), _files(job.output, name, number)
            with atomic(colour) as partial:
                Image.fromarray(view.colour).save(partial, compress_level=1)
            with atomic(depth) as partial:
                np.save(partial, view.depth)
    write_json(job.output, list(scenes))


def read_render(renders: Path, scene: str, number: int, camera: Pinhole) -> View:
    colour, depth = _files(renders, scene, number)
    with Image.open(colour) as picture:
        return View(camera, np.array(picture), np.load(depth))


def _files(renders: Path, scene: str, number: int) -> tuple[Path, Path]:
    stem = f"views/{scene}-view{number}"
    return renders.parent / f"{stem}.png", renders.parent / f"{stem}-depth.npy"
