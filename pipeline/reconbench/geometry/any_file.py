"""Whatever a user's file holds: a mesh, points, voxels or an image."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from reconbench.errors import BadFileError
from reconbench.geometry.image_files import IMAGE_SUFFIXES, UNSUPPORTED_IMAGE_SUFFIXES, read_image
from reconbench.geometry.limits import read_limited
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import MESH_SUFFIXES, CloudError, NoSurfaceError, read_mesh
from reconbench.geometry.point_files import (
    POINT_SUFFIXES,
    TABLE_SUFFIXES,
    Cloud,
    NoPointsError,
    make_cloud,
)
from reconbench.geometry.point_tables import parse_points
from reconbench.geometry.scan_files import parse_las, parse_pcd, read_e57
from reconbench.geometry.voxel_files import Voxels, parse_binvox, parse_npy

Content = Mesh | Cloud | Voxels | Image.Image
PARSERS: dict[str, Callable[[bytes], Content]] = {
    ".binvox": parse_binvox,
    ".npy": parse_npy,
    ".pcd": parse_pcd,
    ".las": parse_las,
    ".laz": parse_las,
    **dict.fromkeys(TABLE_SUFFIXES, parse_points),
}
SUFFIXES = (*MESH_SUFFIXES, *POINT_SUFFIXES, ".binvox", ".npy", *IMAGE_SUFFIXES)
SUFFIX_BY_SIGNATURE = {b"LASF": ".las", b"ASTM-E57": ".e57", b"# .PCD": ".pcd"}


def read_any(path: Path, min_image_side: int | None = None) -> Content:
    """Read a file of any supported format. Raise BadFileError with the cause.

    With `min_image_side`, an image may be reduced, as in `read_image`.
    """
    suffix = _detect_suffix(path)
    if suffix not in (*SUFFIXES, *UNSUPPORTED_IMAGE_SUFFIXES):
        cause = "a directory, not a file" if path.is_dir() else f"not one of {', '.join(SUFFIXES)}"
        raise BadFileError(path, cause)
    try:
        if suffix in PARSERS:
            return PARSERS[suffix](read_limited(path))
        if suffix == ".e57":
            return read_e57(path)
        if suffix not in MESH_SUFFIXES:
            return read_image(path, min_image_side)
        try:
            return read_mesh(path)
        except CloudError as error:
            return make_cloud(error.points, error.warnings)
    except NoPointsError as error:
        raise NoSurfaceError(path, str(error)) from None
    except ValueError as error:
        raise BadFileError(path, str(error)) from None


def _detect_suffix(path: Path) -> str:
    """Return the suffix of the format that the file's signature gives, or else its own."""
    signature = b""
    with contextlib.suppress(OSError):  # the reader reports it
        if path.is_file():
            with path.open("rb") as file:
                signature = file.read(12)
    for prefix, suffix in SUFFIX_BY_SIGNATURE.items():
        if signature.startswith(prefix):
            return suffix
    return ".heif" if signature[4:8] == b"ftyp" else path.suffix.lower()


def kind_of(content: Content) -> str:
    return {Mesh: "mesh", Cloud: "points", Voxels: "voxels"}.get(type(content), "image")
