"""A prepared scene, and its HDF5 file."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import h5py
import numpy as np

from reconbench.data.hdf5 import make_read_error, open_hdf5
from reconbench.errors import BadFileError, check_version
from reconbench.files import atomic
from reconbench.geometry.rgbd import Pinhole, View

SCENE_VERSION = 1
MAX_COORDINATE = 1000  # metres; float32 resolves 0.1 mm there
ORIGIN_SPACING = 10  # metres
Role = Literal["train", "validation", "test"]
Split = Literal["validation", "test"]


def usual_roles(count: int) -> list[Role]:
    """The last view but one is the test view, as X-NeRF's view 6 of 7 is."""
    roles: list[Role] = ["train"] * count
    roles[(count - 1) // 2], roles[max(count - 2, 0)] = "validation", "test"
    return roles


@dataclass(frozen=True)
class Scene:
    views: list[View]
    roles: list[Role]
    warnings: tuple[str, ...] = ()  # about the frames of its capture

    def recentre(self) -> Self:
        """Return the scene translated near the origin, if it is too far away for float32.

        The translation is a multiple of ORIGIN_SPACING, so that it is reproducible, and so that a
        round offset in the poses does not change where the voxels' boundaries fall.
        """
        position = self.views[0].camera.eye
        if np.abs(position).max() <= MAX_COORDINATE:
            return self
        motion = np.eye(4)
        motion[:3, 3] = -ORIGIN_SPACING * np.round(position / ORIGIN_SPACING)
        views = [replace(view, camera=view.camera.moved(motion)) for view in self.views]
        return replace(self, views=views)

    def given(self, split: Split) -> list[View]:
        """All that a method may see. While tuning, a test view is neither given nor scored."""
        pairs = zip(self.views, self.roles, strict=True)
        return [view for view, role in pairs if role not in (split, "test")]

    def held_out(self, split: Split) -> dict[int, View]:
        """By their numbers, from 1."""
        return {n + 1: self.views[n] for n, role in enumerate(self.roles) if role == split}

    def save(self, path: Path) -> None:
        with h5py.File(buffer := io.BytesIO(), "w") as file:  # HDF5 can crash on a full disk
            file.attrs.update(reconbench_scene=SCENE_VERSION, roles=self.roles)
            if self.warnings:
                file.attrs["warnings"] = json.dumps(self.warnings)
            for number, view in enumerate(self.views, 1):
                group = file.create_group(f"view{number}")
                group.attrs.update(vars(view.camera))
                for name in ("colour", "depth"):
                    array = getattr(view, name)
                    group.create_dataset(
                        name, data=array, chunks=array.shape, compression="lzf", fletcher32=True
                    )
        with atomic(path) as partial:
            partial.write_bytes(buffer.getbuffer())

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            with open_hdf5(path) as file:
                check_version(path, "scene", file.attrs.get("reconbench_scene"), SCENE_VERSION)
                roles = file.attrs["roles"].tolist()
                views = [_view(file[f"view{n + 1}"]) for n in range(len(roles))]
                return cls(views, roles, tuple(json.loads(file.attrs.get("warnings", "[]"))))
        except OSError as error:
            raise make_read_error(path, error) from None
        except (KeyError, RuntimeError, ValueError) as error:  # h5py's, for damaged metadata
            raise BadFileError(path, f"damaged ({error}); delete it and run again") from None


def _view(group: h5py.Group) -> View:
    size, focal, centre = (tuple(group.attrs[n].tolist()) for n in ("size", "focal", "centre"))
    camera = Pinhole(size, focal, centre, group.attrs["pose"])
    return View(camera, group["colour"][()], group["depth"][()])
