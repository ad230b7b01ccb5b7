"""Pictures and meshes, small enough to lie in the page as text."""

import base64
import io
import zlib
from pathlib import Path

import fast_simplification
import numpy as np
from PIL import Image

from reconbench.geometry.mesh import Mesh

STEPS_PER_UNIT = 4096  # of the stored coordinates


def embedded_file(png: Path) -> str:
    return f"data:image/png;base64,{_text(png.read_bytes())}"


def embedded_picture(pixels: np.ndarray, width: int = 400) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((width, width))
    picture.save(buffer := io.BytesIO(), "webp", quality=85)
    return f"data:image/webp;base64,{_text(buffer.getvalue())}"


def embedded_mesh(mesh: Mesh, most_faces: int) -> dict[str, str]:
    """Deflated columns: x, y and z as int16, and each corner as int32. A cloud has no faces."""
    vertices, faces = mesh.vertices, mesh.faces
    if not len(faces):
        vertices = vertices[:most_faces]
    elif len(faces) > most_faces:
        if len(vertices) > len(faces):  # squares that share no corners, as those of voxels
            vertices, welded = np.unique(vertices.round(6), axis=0, return_inverse=True)
            faces = welded.ravel()[faces]
        # Its error thresholds are absolute, and at a size of 1 they would blunt every edge.
        large, faces = fast_simplification.simplify(100 * vertices, faces, target_count=most_faces)
        vertices = large / 100
    columns = (vertices.clip(-4, 4).T * STEPS_PER_UNIT).round().astype("<i2"), faces.T.astype("<i4")
    packed = (_text(zlib.compress(each.tobytes())) for each in columns)
    return dict(zip(("vertices", "faces"), packed, strict=True))


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
