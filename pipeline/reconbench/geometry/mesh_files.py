"""Reading and writing mesh files."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reconbench.errors import BadFileError
from reconbench.files import atomic
from reconbench.geometry import gltf, gltf_document
from reconbench.geometry.limits import read_limited
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_text import decode_text
from reconbench.geometry.mtl import ReadBeside, read_materials
from reconbench.geometry.obj import parse_obj
from reconbench.geometry.off import parse_off
from reconbench.geometry.ply import list_textures, parse_ply, ply_bytes
from reconbench.geometry.stl import parse_stl

WRITTEN_SUFFIXES = (".obj", ".off", ".ply", ".stl", ".glb")
MESH_SUFFIXES = (*WRITTEN_SUFFIXES, ".gltf")
FARTHEST = 1e30  # so that areas stay finite


class NoSurfaceError(BadFileError):
    """The file is sound but describes no surface, as when a method predicts nothing."""


class CloudError(BadFileError):
    """The file holds points where a mesh is needed."""

    def __init__(self, path: object, points: np.ndarray, warnings: tuple[str, ...] = ()) -> None:
        super().__init__(path, "no faces: this is a point cloud")
        self.points, self.warnings = points, warnings


def read_mesh(path: Path, root: Path | None = None) -> Mesh:
    """In the file's own coordinates. Its materials must lie under `root`, as in `beside`."""
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise BadFileError(path, f"not a mesh file; expected {', '.join(MESH_SUFFIXES)}")
    return parse_mesh(str(path), read_limited(path), _reader(beside(path, root)))


def beside(path: Path, root: Path | None) -> Callable[[str], Path | None]:
    """Finds the files that a mesh names, but none outside `root`.

    With no root, or for a link to a mesh elsewhere, the bound is one folder above the mesh's own,
    since ShapeNet and others keep textures in ../images.
    """
    folder = path.resolve().parent
    bound = root.resolve() if root and folder.is_relative_to(root.resolve()) else folder.parent

    def find(name: str) -> Path | None:
        # The second is for a path on its author's disk.
        for each in (name, name.rpartition("/")[2]) if "\0" not in name else ():
            found = Path(os.path.realpath(folder / each))
            # Unlike pathlib's, this is false for a name that is too long.
            if os.path.isfile(found) and found.is_relative_to(bound):  # noqa: PTH113
                return found
        return None

    return find


def companions(path: Path, root: Path | None) -> list[str]:
    """The names of the other files that `read_mesh` asks for, whether they exist or not."""
    names, read = [], _reader(beside(path, root))

    def noting(name: str) -> bytes | None:
        names.append(name)
        return read(name)

    suffix = path.suffix.lower()
    with contextlib.suppress(ValueError):  # `read_mesh` reports invalid content
        if suffix == ".obj":
            materials = read_materials(decode_text(read_limited(path)), noting, [])
            names += [material.texture for material in materials.values() if material.texture]
        elif suffix == ".ply":
            names = list_textures(read_limited(path))
        elif suffix in (".gltf", ".glb"):
            names = gltf_document.list_external_files(read_limited(path))
    return list(dict.fromkeys(names))


def parse_mesh(name: str, content: bytes, read_beside: ReadBeside) -> Mesh:
    """A mesh with some area and only finite vertices, all of them used."""
    if not content or content.isspace():
        raise NoSurfaceError(name, "the file is empty")
    try:
        with np.errstate(all="ignore"):
            mesh = _parse(name.rpartition(".")[2].lower(), content, read_beside)
    except ValueError as error:
        raise BadFileError(name, str(error)) from None
    if len(mesh.faces) == 0:
        if len(mesh.vertices):
            raise CloudError(name, mesh.vertices, mesh.warnings)
        raise NoSurfaceError(name, "no faces")
    mesh = _without_loose_ends(mesh)
    if mesh.area == 0:
        raise NoSurfaceError(name, "the faces have no area")
    return mesh


def write_mesh(path: Path, mesh: Mesh) -> None:
    """Refuses a format of single precision for a mesh too far from the origin to survive it."""
    if (suffix := path.suffix.lower()) not in WRITTEN_SUFFIXES:
        raise BadFileError(path, f"a mesh can be written as {', '.join(WRITTEN_SUFFIXES)}")
    is_far = (
        len(mesh.vertices) and np.abs(mesh.bounds).max() > 1000 * np.ptp(mesh.bounds, axis=0).max()
    )
    if is_far and suffix in (".stl", ".glb"):
        raise BadFileError(
            path, "this format would round away a mesh so far from the origin; use .ply"
        )
    with atomic(path) as partial:
        if suffix == ".ply":
            partial.write_bytes(ply_bytes(mesh, precise=bool(is_far)))
        else:
            import trimesh

            # Its text formats count digits after the point.
            size = np.ptp(mesh.bounds, axis=0).max() if len(mesh.faces) else 1
            options: Any = {"digits": max(8 - int(np.log10(size)), 3)}
            shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
            shape.export(partial, **options if suffix in (".obj", ".off") else {})


def _reader(find: Callable[[str], Path | None]) -> ReadBeside:
    return lambda name: read_limited(found) if (found := find(name)) else None


def _parse(extension: str, content: bytes, read_beside: ReadBeside) -> Mesh:
    if extension in ("glb", "gltf"):
        return gltf.parse_gltf(content, read_beside)
    if extension in ("obj", "ply"):
        return {"obj": parse_obj, "ply": parse_ply}[extension](content, read_beside)
    return {"off": parse_off, "stl": parse_stl}[extension](content)


def _without_loose_ends(mesh: Mesh) -> Mesh:
    finite = (np.abs(mesh.vertices) < FARTHEST).all(axis=1)[mesh.faces].all(axis=1)
    warnings = mesh.warnings
    if not finite.all():
        warnings += (f"dropped {np.sum(~finite)} faces with a NaN or non-finite vertex",)
    used = np.zeros(len(mesh.vertices), bool)
    used[mesh.faces[finite]] = True
    faces = (np.cumsum(used) - 1)[mesh.faces[finite]]
    return Mesh(mesh.vertices[used], faces, mesh.paint and mesh.paint.of_faces(finite), warnings)
