"""Prove that a method trains a field that is higher inside, and predicts the same once reloaded."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reconbench.data import synthetic
from reconbench.data.batches import Batches
from reconbench.data.prepare import prepare_shape
from reconbench.data.recipe import Recipe
from reconbench.data.scenes.furnished import furnish
from reconbench.data.scenes.patches import Patches
from reconbench.data.shards import ShardWriter
from reconbench.data.store import Shape
from reconbench.digests import random_stream
from reconbench.errors import UserError
from reconbench.geometry.cameras import Camera
from reconbench.methods.base import LoopSettings, Method
from reconbench.methods.plugins import methods_in
from reconbench.methods.scene import SceneMethod
from reconbench.planning.checking import check_name
from reconbench.planning.config import read_settings
from reconbench.planning.experiments import Row
from reconbench.planning.settings import Settings
from reconbench.startup import where_it_failed
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.field_sign import measure_field_sign
from reconbench.training.inference import field_for
from reconbench.training.loop import Examples, Trainer
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import build, load_model, save_model
from reconbench.training.new_views import viewer

STEPS = 8  # of the longest phase
PROBES = 500
INSIDE_OUT_THRESHOLD = -0.5  # of `measure_field_sign`, which is in -1..1


def check(method: str | PathLike[str], plugins: Iterable[str | PathLike[str]] = ()) -> list[str]:
    """The rows that passed. `method` is a name, or a plugin's file for all the methods in it."""
    return list(checked_rows(method, plugins))


def checked_rows(
    method: str | PathLike[str], plugins: Iterable[str | PathLike[str]]
) -> Iterator[str]:
    names, files = [str(method)], list(map(Path, plugins))
    if names[0].endswith(".py"):
        names, files = list(methods_in(Path(method))), [*files, Path(method)]
    settings = read_settings({"preset": "smoke", "plugins": files}, Path())
    trained = [row for row in settings.rows.values() if row.is_trained]
    check_name(
        "method", names[0], dict.fromkeys(name for row in trained for name in (row.name, row.key))
    )
    with tempfile.TemporaryDirectory() as folder:
        shapes = _shapes(Path(folder, "shard.h5"), settings.prepare)
        for row in trained:
            if row.name in names or row.key in names:
                try:
                    _check(row, settings, shapes, Path(folder, row.job_name))
                except UserError as error:
                    raise UserError(f"{row.key}: {error}") from None
                except Exception as error:
                    raise UserError(f"{row.key}: {where_it_failed(error)}") from error
                yield row.key


def _check(row: Row, settings: Settings, shapes: list[Shape], folder: Path) -> None:
    values, camera = (
        settings.of_row(row).model_dump(mode="json"),
        Camera(settings.prepare.image_size),
    )
    torch.manual_seed(0)
    model = build(row.method, values, camera)
    examples, predict = _task_of(model, shapes, settings.prepare)
    if not (steps := max((phase.schedule.steps for phase in model.phases()), default=0)):
        raise UserError("it has no phase with any steps")
    untrained = predict(model.eval())
    loop, checkpoints = (
        LoopSettings(validations=1, validation_views=2),
        Checkpoints(folder / "checkpoint.pt", 0),
    )
    quiet: Any = {"progress": lambda *_: None, "log": lambda *_: None}
    Trainer(
        model, examples, examples, loop, STEPS / steps, 0, torch.device("cpu"), checkpoints, **quiet
    ).train()
    if not np.isfinite(trained := predict(model)).all():
        raise UserError("its prediction is not finite")
    if np.array_equal(trained, untrained):
        raise UserError("training did not change its prediction; do its phases train what it uses?")
    if not np.array_equal(trained, predict(model)):
        raise UserError("it predicts differently each time; use no randomness unless self.training")

    card = ModelCard(
        method=row.method,
        settings=values,
        camera=camera,
        split_digest="",
        parameters=0,
        oracle=False,
    )
    save_model(folder / "model.safetensors", model, card)
    torch.manual_seed(1)
    if not np.allclose(
        trained, predict(load_model(folder / "model.safetensors")[0]), rtol=1e-4, atol=1e-4
    ):
        raise UserError(
            "it predicts differently once reloaded; keep all its state in parameters and buffers"
        )
    if not isinstance(model, SceneMethod):
        _check_field_sign(model, examples)


def _check_field_sign(model: Method, make_batches: Examples) -> None:
    """Refuse a method whose last phase with inside labels trains the field to be lower inside."""
    for phase in reversed(model.phases()):
        if phase.schedule.steps and (phase.needs.queries or phase.needs.posed_cells):
            batch = make_batches(phase.needs, phase.schedule.batch_size, ("check",), False)[0]
            if measure_field_sign(model, phase, batch) < INSIDE_OUT_THRESHOLD:
                raise UserError(
                    f"its field is inside out: the loss of phase {phase.name} lowers the values "
                    'inside the shape, but `field` must be higher there. batch["distance"] is '
                    "negative inside, so negate a field of signed distances."
                )
            return


def _task_of(
    model: Method, shapes: list[Shape], recipe: Recipe
) -> tuple[Any, Callable[[Any], np.ndarray]]:
    """Batches to train on, and how a model's prediction is read."""
    if isinstance(model, SceneMethod):
        *given, last = furnish(
            [synthetic.load(synthetic.catalogue()[0])], 64, random_stream("check")
        ).views
        model.meet(given)
        return partial(Patches, [given]), lambda each: viewer(each, given)(last.camera).depth
    points = random_stream("check").uniform(-0.5, 0.5, (PROBES, 3)).astype(np.float32)
    return partial(Batches, shapes, recipe), lambda each: field_for(each, shapes[0])(points)


def _shapes(path: Path, recipe: Recipe) -> list[Shape]:
    shard, entries = ShardWriter(path, recipe.model_dump_json()), synthetic.catalogue()[::20]
    for entry in entries:
        solid, arrays = prepare_shape(entry.id, synthetic.load(entry), recipe)
        shard.add(entry.id, arrays, vars(solid), "")
    shard.close()
    return [
        Shape(e.id, e.category, e.group, "seen", "train", str(path), row)
        for row, e in enumerate(entries)
    ]
