"""New views of a user's RGB-D scene, as a picture or a turntable."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch
from PIL import Image

from reconbench.data.scenes.folders import is_prepared_scene, open_scene
from reconbench.data.scenes.frames import checked
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.data.scenes.store import Scene
from reconbench.errors import BadFileError, UserError
from reconbench.files import atomic
from reconbench.geometry.orbits import orbit
from reconbench.layers.sparse import check_engine
from reconbench.methods.plugins import methods_in
from reconbench.training.devices import any_device
from reconbench.training.model_cards import read_card
from reconbench.training.new_views import load_scene_model, viewer

PICTURES, TURNTABLES = (".png", ".jpg", ".jpeg"), (".gif", ".webp")
TURNTABLE_WIDTH = 320
TURNTABLE_MILLISECONDS = 4000


def render(
    model: str | PathLike[str],
    scene: str | PathLike[str],
    output: str | PathLike[str],
    view: int | None = None,
    frames: int = 24,
    width: int | None = None,
    engine: str = "torch",
    depth_unit: float | None = None,
    plugins: Iterable[str | PathLike[str]] = (),
    track: Callable[[list], Iterable] = iter,
    check_consistency: bool = True,
) -> list[str]:
    """Write new views of `scene` to `output`, and return the warnings about its frames.

    An image shows one view's camera, rendered from the other views. A turntable uses them all.
    Without `check_consistency`, a scene whose views disagree is accepted.
    """
    model, scene, output = Path(model), Path(scene), Path(output)
    for each in plugins:
        methods_in(Path(each))
    if (suffix := output.suffix.lower()) not in (*PICTURES, *TURNTABLES):
        raise UserError(f"{output}: name a picture (.png, .jpg) or a turntable (.gif, .webp)")
    check_engine(engine)
    device = any_device() if engine == "torch" else torch.device("cpu")
    network, is_turntable = load_scene_model(model, device, engine), suffix in TURNTABLES
    stored = _open_as_in_training(
        scene, model, depth_unit, check_consistency, 1 if is_turntable else 2
    )
    number = view or min(stored.held_out("test"))
    if number > len(stored.views):
        raise BadFileError(scene, f"has {len(stored.views)} views, so there is no view {number}")
    # Per-scene models of version 0.1.0 were not recentred, and fit only the stored poses.
    if network.fits((recentred := stored.recentre()).views):
        stored = recentred
    elif not network.fits(stored.views):
        raise BadFileError(model, f"holds one scene, and it is not {scene}")

    camera = stored.views[number - 1].camera
    width = width or (min(TURNTABLE_WIDTH, camera.size[0]) if is_turntable else camera.size[0])
    camera = camera.resized((width, max(round(width * camera.size[1] / camera.size[0]), 1)))
    given = [each for n, each in enumerate(stored.views, 1) if is_turntable or n != number]
    draw, cameras = (
        viewer(network, given),
        orbit(given, camera, frames) if is_turntable else [camera],
    )
    first, *others = (Image.fromarray(draw(each).colour) for each in track(cameras))
    with atomic(output) as partial:
        milliseconds = TURNTABLE_MILLISECONDS // frames
        first.save(
            partial,
            save_all=is_turntable,
            append_images=others,
            duration=milliseconds,
            loop=0,
            quality=92,
        )
    return list(stored.warnings)


def _open_as_in_training(
    path: Path, model: Path, depth_unit: float | None, check_consistency: bool, min_view_count: int
) -> Scene:
    """Read a scene with the `prepare_scenes` settings of `model`, and `depth_unit` if it is given.

    Training's `depth_unit` and `farthest` describe its own captures. A capture that cannot be read
    with them is from another sensor, and gets those of its layout.
    """
    trained = checked(SceneRecipe, read_card(model).prepare_scenes or {}, model, "prepare_scenes")
    overrides = {"check_consistency": check_consistency} | (
        {"depth_unit": depth_unit} if depth_unit else {}
    )
    depth_settings = trained.model_dump(
        include={"depth_unit", "farthest"} - overrides.keys(), exclude_none=True
    )
    recipe = checked(SceneRecipe, trained.model_dump() | overrides, path)
    if is_prepared_scene(path) or not depth_settings:
        return open_scene(path, recipe, min_view_count)
    try:
        scene = open_scene(path, recipe, min_view_count)
    except BadFileError as error:
        layout_recipe = recipe.model_copy(update=dict.fromkeys(depth_settings))
        try:
            return open_scene(path, layout_recipe, min_view_count)
        except BadFileError:
            raise error from None
    shown = " and ".join(f"{name}={value:g}" for name, value in depth_settings.items())
    return replace(scene, warnings=(*scene.warnings, f"read with {shown}, as in training"))
