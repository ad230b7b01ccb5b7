"""Which source a `dataset` setting means."""

from pathlib import Path

from reconbench.data import onet_layout, shapenet
from reconbench.errors import BadFileError


def layout_of(place: Path) -> str:
    if shapenet.is_in(place):
        return "shapenet"
    if not place.is_dir():
        raise BadFileError(place, "a data set is a folder, or a zip of ShapeNetCore")
    return "onet" if onet_layout.is_in(place) else "meshes"
