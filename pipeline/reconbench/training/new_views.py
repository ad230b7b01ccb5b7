"""New views of a scene, from a trained model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from reconbench.data.scenes.patches import input_of
from reconbench.errors import BadFileError
from reconbench.geometry.rgbd import Pinhole, View
from reconbench.methods.scene import SceneMethod
from reconbench.training.devices import mixed_precision, move, place
from reconbench.training.model_files import load_model


def load_scene_model(path: Path, device: torch.device, engine: str) -> SceneMethod:
    model, card = load_model(path)
    if not isinstance(model, SceneMethod):
        raise BadFileError(
            path, f"{card.method} makes meshes; the models of scenes are in results/models/scenes"
        )
    model.engine = engine
    place(model, device)
    return model


def viewer(model: SceneMethod, given: list[View]) -> Callable[[Pinhole], View]:
    """Runs the network once, and returns a function that draws from any camera."""
    device, cell = next(model.parameters()).device, model.settings.sampling.cell
    with torch.no_grad(), mixed_precision(device):
        field = model.radiance(move(input_of(given, cell), device) if cell else {})[0]

    @torch.no_grad()
    def draw(camera: Pinhole) -> View:
        origin, rays = (
            torch.from_numpy(each[None].astype(np.float32)).to(device)
            for each in (camera.eye, camera.rays(camera.pixels()))
        )
        colour, depth = model.draw(field, origin, rays)
        colour = (255 * colour[0].movedim(0, -1)).round().clamp(0, 255).byte()
        return View(camera, colour.cpu().numpy(), depth[0, 0].cpu().numpy())

    return draw
