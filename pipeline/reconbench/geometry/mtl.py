"""Wavefront MTL material libraries, and the texture files that meshes name."""

import contextlib
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reconbench.geometry.image_files import read_texture
from reconbench.geometry.mesh import TEXTURE_SIZE
from reconbench.geometry.mesh_text import decode_text, parse_numbers, remove_comments

ReadBeside = Callable[[str], bytes | None]
"""Gives a file by its path relative to the mesh, or None if it is missing or out of bounds."""

_TEXTURE_OPTION = re.compile(r"-(\w+)((?: +(?:on|off|[-+]?\d*[.,]?\d+[.,]?)(?= ))+) +")


@dataclass
class Material:
    """The diffuse part of an MTL material."""

    colour: np.ndarray | None = None  # [3] in 0..1
    texture: str | None = None  # relative to the OBJ
    uv_scale: tuple[float, float] = (1, 1)
    uv_offset: tuple[float, float] = (0, 0)


def read_materials(
    obj_text: str, read_beside: ReadBeside, warnings: list[str]
) -> dict[str, Material]:
    """Read the libraries that `obj_text` names, and return their materials by name."""
    materials: dict[str, Material] = {}
    for argument in dict.fromkeys(re.findall(r"mtllib +(.*\S)", obj_text)):
        # One statement may name several libraries, and a name may contain spaces.
        for library in re.split(r"(?i)(?<=\.mtl) +", re.sub(" +#.*", "", argument)):
            library = _normalise_path(library)
            if (content := read_beside(library)) is None:
                warnings.append(f"material file {library} is missing; using a plain colour")
                continue
            try:
                materials |= _parse_library(decode_text(content), posixpath.dirname(library))
            except ValueError as error:
                warnings.append(f"material file {library}: {error}; using a plain colour")
    return materials


def read_textures(
    names: Sequence[str | None], read_beside: ReadBeside, warnings: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Read each distinct texture once.

    Return the textures [T, TEXTURE_SIZE, TEXTURE_SIZE, 3], and for each of `names` its index
    among them, or -1 if it is None or cannot be read.
    """
    textures: list[np.ndarray] = []
    index_of_name = {}
    for name in dict.fromkeys(filter(None, names)):
        if (texture := read_texture(read_beside(name) or b"")) is None:
            warnings.append(f"texture {name} is missing or unreadable; using a plain colour")
        else:
            index_of_name[name] = len(textures)
            textures.append(texture)
    return (
        np.array(textures, np.uint8).reshape(-1, TEXTURE_SIZE, TEXTURE_SIZE, 3),
        np.array([index_of_name.get(name or "", -1) for name in names], np.int32),
    )


def _parse_library(text: str, directory: str) -> dict[str, Material]:
    materials, material = {}, Material()
    for keyword, argument in re.findall(r"^ *(\w+) +(.*\S)", text, re.MULTILINE):
        match keyword.lower():
            case "newmtl":
                material = materials[argument] = Material()
            case "kd":
                with contextlib.suppress(ValueError):  # spectral and CIE XYZ colours
                    values = np.nan_to_num(parse_numbers(remove_comments(argument)))
                    material.colour = np.broadcast_to(values[:3], 3).clip(0, 1)
            case "map_kd":
                options = {}
                while option := _TEXTURE_OPTION.match(argument):
                    options[option[1]], argument = option[2], argument[option.end() :]
                material.texture = posixpath.join(directory, _normalise_path(argument))
                material.uv_scale = _parse_uv_option(options.get("s", ""), default=1)
                material.uv_offset = _parse_uv_option(options.get("o", ""), default=0)
    return materials


def _parse_uv_option(text: str, default: float) -> tuple[float, float]:
    u, v, *_ = *parse_numbers(text), default, default
    return u, v


def _normalise_path(name: str) -> str:
    return name.strip('"').replace("\\", "/")
