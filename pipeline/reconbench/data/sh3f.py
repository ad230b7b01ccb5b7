"""Sweet Home 3D's furniture libraries: zips of OBJ models with a catalogue."""

import hashlib
import posixpath
import re
import zipfile
from pathlib import Path

import numpy as np

from reconbench.errors import BadFileError
from reconbench.geometry.mesh import Mesh

CATALOGUE = "PluginFurnitureCatalog.properties"


class Library:
    def __init__(self, path: Path) -> None:
        self.zip = zipfile.ZipFile(path)
        self.files = set(self.zip.namelist())
        if CATALOGUE not in self.files:
            raise BadFileError(path.name, f"not a furniture library: it has no {CATALOGUE}")
        numbered: dict[str, dict[str, str]] = {}
        # Java properties: Latin-1 with \u escapes, which is what this codec reads.
        text = self.zip.read(CATALOGUE).decode("raw_unicode_escape")
        for key, number, value in re.findall(r"^(\w+)#(\d+)[ \t]*=[ \t]*(.*\S)", text, re.M):
            numbered.setdefault(number, {})[key] = re.sub(r"\\(.)", r"\1", value)
        self.models = {model["id"]: model for model in numbered.values() if "id" in model}

    def load(self, model_id: str) -> Mesh:
        """The model as the catalogue places it: turned upright, and sized in centimetres."""
        from reconbench.geometry.mesh_files import parse_mesh

        path = self._path(model_id)
        mesh = parse_mesh(path, self.zip.read(path), lambda name: self._beside(path, name))
        rotation, size = self._placement(model_id)
        mesh = mesh.rotated(np.reshape(rotation, (3, 3)))
        low, high = mesh.bounds
        return mesh.with_vertices(mesh.vertices * size / np.maximum(high - low, 1e-12))

    def content_digest(self, model_id: str) -> str:
        """Covers the placement, geometry, materials and textures, but not how they were packed."""
        path = self._path(model_id)
        digest = hashlib.sha256(repr(self._placement(model_id)).encode())

        def add_text(content: bytes, reference: bytes) -> list[str]:
            digest.update(content.replace(b"\r", b""))
            names = re.findall(reference + rb"[ \t]+(.*\S)", content)
            return [name.decode("latin-1") for name in dict.fromkeys(names)]

        for library in add_text(self.zip.read(path), b"mtllib"):
            for texture in add_text(self._beside(path, library) or b"", b"map_Kd"):
                digest.update(self._beside(path, texture) or b"")
        return digest.hexdigest()[:32]

    def _path(self, model_id: str) -> str:
        return self.models[model_id]["model"].lstrip("/")

    def _placement(self, model_id: str) -> tuple[list[float], list[float]]:
        model = self.models[model_id]
        rotation = model.get("modelRotation", "1 0 0 0 1 0 0 0 1").split()
        size = [model[side] for side in ("width", "height", "depth")]
        return [float(value) for value in rotation], [float(value) for value in size]

    def _beside(self, path: str, name: str) -> bytes | None:
        inner = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        return self.zip.read(inner) if inner in self.files else None
