"""The colours that mesh files give, as `Mesh.mean_colour` reports them."""

import io

import numpy as np
import pytest
from PIL import Image

from reconbench.geometry.mesh_files import parse_mesh

RED, GREEN, BLUE = np.eye(3)
UNIT_SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"


def encode_png(pixels):
    output = io.BytesIO()
    Image.fromarray((255 * np.array(pixels)).astype(np.uint8)).save(output, "PNG")
    return output.getvalue()


def get_mean_colour(name, text, files=None):
    return parse_mesh(name, text.encode(), (files or {}).get).mean_colour


def test_mean_colour_weights_faces_by_area():
    text = "OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n-3 0 0\n3 0 1 2 255 0 0\n3 0 2 3 0 0 255\n"
    assert get_mean_colour("a.off", text) == pytest.approx(0.25 * RED + 0.75 * BLUE)


def test_mean_colour_integrates_the_texture_over_each_face():
    files = {
        "a.mtl": b"newmtl image\nmap_Kd a.png\nnewmtl green\nKd 0 1 0\n",
        "a.png": encode_png([[RED, RED], [BLUE, BLUE]]),
    }
    text = f"mtllib a.mtl\n{UNIT_SQUARE}usemtl image\nf 1/1 2/2 3/3\nusemtl green\nf 1 3 4\n"
    # Three quarters of the textured triangle lie in the lower half of the image.
    expected = (0.25 * RED + 0.75 * BLUE + GREEN) / 2
    assert get_mean_colour("a.obj", text, files) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("line", ["Kd 0. 0.5 1.", "  Kd -0.0 5e-01 1e+00 # blue", "Kd\t0 0,5 1,0"])
def test_material_colour_accepts_any_number_spelling(line):
    text = f"mtllib a.mtl\n{UNIT_SQUARE}usemtl m\nf 1 2 3 4\n"
    files = {"a.mtl": f"newmtl m\n{line}\n".encode()}
    assert get_mean_colour("a.obj", text, files) == pytest.approx([0, 0.5, 1])


def test_obj_vertex_colours_multiply_the_material():
    text = "mtllib a.mtl\nusemtl m\nv 0 0 0 1 1 0\nv 1 0 0 1 1 0\nv 0 1 0 1 1 0\nf 1 2 3"
    assert get_mean_colour("a.obj", text, {"a.mtl": b"newmtl m\nKd 0 1 1"}) == pytest.approx(GREEN)


def test_obj_texture_options_transform_the_coordinates():
    files = {
        "a.mtl": b"newmtl m\nmap_Kd -s 0.5 1 1 -o 0.5 0 0 a.png",
        "a.png": encode_png([[RED, BLUE]]),
    }
    text = f"mtllib a.mtl\n{UNIT_SQUARE}usemtl m\nf 1/1 2/2 3/3 4/4\n"
    assert get_mean_colour("a.obj", text, files) == pytest.approx(BLUE)


@pytest.mark.parametrize(
    ("uv_names", "face_property", "face_values"),
    [("st", "", ""), ("ab", "property list uchar float texcoord\n", " 6 0 0 1 0 1 1")],
    ids=["per-vertex", "per-face"],
)
def test_ply_texture_is_read(uv_names, face_property, face_values):
    text = (
        "ply\nformat ascii 1.0\ncomment TextureFile a.png\nelement vertex 3\n"
        + "".join(f"property float {name}\n" for name in f"xyz{uv_names}")
        + f"element face 1\nproperty list uchar int vertex_indices\n{face_property}end_header\n"
        + f"0 0 0 0 0\n1 0 0 1 0\n1 1 0 1 1\n3 0 1 2{face_values}\n"
    )
    actual = get_mean_colour("a.ply", text, {"a.png": encode_png([[RED], [BLUE]])})
    assert actual == pytest.approx(0.25 * RED + 0.75 * BLUE, abs=0.005)
