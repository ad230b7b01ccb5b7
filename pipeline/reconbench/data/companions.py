"""Checksums of the files that a mesh file names: its materials, textures and buffers."""

from pathlib import Path

from reconbench.data.checksums import Checksums
from reconbench.digests import digest
from reconbench.geometry.mesh_files import beside, companions

COMPANIONS_VERSION = 2  # raise it when `companions` finds more, as its answers are cached


def compute_companion_checksums(
    file: str, checksums: Checksums, root: Path | None
) -> list[str | None]:
    """Return a checksum, or None if it is missing, for each file that the mesh `file` names.

    `root` bounds the search, as in `read_mesh`.
    """
    path = checksums.root / file
    find = beside(path, root)

    def compute_checksums(stamp: list[object], key: str) -> list[str | None]:
        stamp = [COMPANIONS_VERSION, bool(root), *stamp]
        names = checksums.remembered(f"{file}:{key}", stamp, lambda: companions(path, root))
        return [checksums.of(found) if (found := find(name)) else None for name in names]

    # The mesh names its material files, and those may have come to name other textures.
    own = checksums.of(file)
    return compute_checksums([own, compute_checksums([own], "materials")], "textures")


def compute_prediction_content(file: str, checksums: Checksums) -> str:
    """Digest the files that hold the geometry of `file`. Only glTF keeps any in other files."""
    is_gltf = file.lower().endswith((".gltf", ".glb"))
    return digest(
        checksums.of(file), is_gltf and compute_companion_checksums(file, checksums, None)
    )
