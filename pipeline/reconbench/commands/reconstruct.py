"""A mesh from a user's image, voxels or points."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from reconbench.commands.destinations import destinations
from reconbench.data.batches import batch_of
from reconbench.data.fitting import Fitted, fitted_points, fitted_voxels
from reconbench.data.framing import MIN_SOURCE_SIDE, framed, resized
from reconbench.data.tasks import Task
from reconbench.errors import BadFileError, UserError
from reconbench.geometry.any_file import Content, kind_of, read_any
from reconbench.geometry.cameras import UPRIGHT, Up
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.point_files import Cloud
from reconbench.geometry.voxel_files import Voxels
from reconbench.methods.plugins import methods_in
from reconbench.planning.checking import check_name
from reconbench.training.devices import any_device, place
from reconbench.training.inference import field_of, mesh_at
from reconbench.training.model_files import load_model

RESOLUTIONS = (32, 64, 128, 256, 512)
MODELS = {"image": "image", "voxels": "voxels32 or voxels128", "points": "points300 or points3000"}
MOST_AT_ONCE = 4  # files, each of which holds a grid
File = str | PathLike[str]


class Reconstructor:
    """A trained model, loaded once. Call it with a file to get a mesh."""

    def __init__(
        self,
        model: File,
        resolution: int = 128,
        up: Up = "y",
        as_is: bool = False,
        plugins: Iterable[File] = (),
    ) -> None:
        check_name("resolution", str(resolution), map(str, RESOLUTIONS))
        check_name("up", up, UPRIGHT)
        for each in plugins:
            methods_in(Path(each))
        self.model, self.card = load_model(Path(model))
        if self.model.task is Task.SCENES:
            raise BadFileError(
                model, "a model of RGB-D scenes draws views; use `reconbench render`"
            )
        if self.card.oracle:
            raise BadFileError(model, "an oracle needs each shape's true pose; use another model")
        if self.card.level is None:
            raise BadFileError(
                model, "its surface level is not set; use a file from results/models"
            )
        place(self.model, any_device())
        self.resolution, self.turn, self.as_is = resolution, UPRIGHT[up], as_is

    def __call__(self, source: File) -> Mesh:
        """In the file's coordinates; for an image, in the viewer's frame, and about 1 across."""
        content, task = read_any(Path(source), MIN_SOURCE_SIDE), self.model.task
        if (kind := kind_of(content)) != task.kind:
            advice = (
                f"use a model from results/models/{MODELS[kind]}"
                if kind in MODELS
                else "no model takes a mesh"
            )
            raise BadFileError(
                source, f"its kind is {kind}, but this model takes {task.kind}; {advice}"
            )
        try:
            fitted, warnings = self._fitted(content)
        except ValueError as error:
            raise BadFileError(source, str(error)) from None
        field = field_of(self.model, batch_of(fitted.array, task))
        coarse = max(self.resolution // 4, 32)
        mesh = mesh_at(field, self.card.level or 0, self.resolution, coarse, task)
        if not len(mesh.faces):
            raise BadFileError(source, "the model found no surface in it")
        vertices = fitted.centre + fitted.size * mesh.vertices
        vertices = vertices if task.is_posed else vertices @ self.turn
        return replace(
            mesh, vertices=vertices, warnings=(*warnings, *fitted.warnings, *mesh.warnings)
        )

    def write_each(self, targets: dict[Path, Path]) -> Iterator[list[str] | UserError]:
        """For each source in turn: the warnings about it, or why its mesh was not written."""

        def write(source: Path) -> list[str] | UserError:
            try:
                write_mesh(targets[source], mesh := self(source))
            except UserError as error:
                return error
            return [f"{source}: {warning}" for warning in mesh.warnings]

        # A file to a thread is quicker than several threads on each of its small operations.
        threads = torch.get_num_threads()
        count = min(len(targets), threads, MOST_AT_ONCE) if any_device().type == "cpu" else 1
        with ThreadPoolExecutor(count, "", torch.set_num_threads, (threads // count,)) as pool:
            yield from pool.map(write, targets)

    def _fitted(self, content: Content) -> tuple[Fitted, Sequence[str]]:
        if isinstance(content, Cloud):
            count, warnings = self.model.task.size, list(content.warnings)
            if len(content.points) < count / 2:
                warnings.append(
                    f"it has {len(content.points)} points, and the model learnt from {count}"
                )
            return fitted_points(content.points @ self.turn.T, count, self.as_is), warnings
        if isinstance(content, Voxels):
            return fitted_voxels(content.turned(self.turn), self.model.task.size, self.as_is), ()
        assert isinstance(content, Image.Image)
        size = self.model.camera.size
        image, warnings = (resized(content, size), []) if self.as_is else framed(content, size)
        return Fitted(image, np.zeros(3), 1), warnings


def reconstruct(model: File, source: File, output: File | None = None, **options: Any) -> Mesh:
    """One file's mesh, also written if `output` is given. The options are `Reconstructor`'s."""
    if output:
        destinations([Path(source)], Path(output))
    mesh = Reconstructor(model, **options)(source)
    if output:
        write_mesh(Path(output), mesh)
    return mesh
