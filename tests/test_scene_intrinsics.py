"""Where the intrinsics and the distortion of a capture come from."""

import json

import numpy as np
import pytest

from reconbench import UserError
from reconbench.data.scenes.folders import content_digest, open_scene
from reconbench.data.scenes.recipe import SceneRecipe
from scene_captures import FOCAL, Shot, trace_orbit, write_nerfstudio, write_tum

SHOTS = trace_orbit(4)
# Each pixel holds 4 times its own column and row, which shows where it was sampled from.
COORDINATES = np.dstack([*np.meshgrid(range(0, 256, 4), range(0, 192, 4)), np.zeros((48, 64))])
COORDINATE_SHOT = Shot(np.eye(4), np.ones((48, 64)), COORDINATES.astype(np.uint8))


def read_first_view(path):
    return open_scene(path, SceneRecipe(), min_view_count=1).views[0]


@pytest.mark.parametrize(
    "fields", [None, {"depth_units_per_metre": 5000}, {"width": 64, "height": 48}]
)
def test_default_intrinsics_are_refused_for_another_image_size(tmp_path, fields):
    (write_tum(tmp_path, SHOTS) / "calibration.txt").unlink()
    if fields:
        (tmp_path / "intrinsics.json").write_text(json.dumps(fields))
    with pytest.raises(UserError, match=r"is 64×48.*640×480.*calibration\.txt"):
        read_first_view(tmp_path)


def test_default_intrinsics_apply_to_640_by_480_images(tmp_path):
    (write_tum(tmp_path, trace_orbit(1, size=(640, 480), focal=525)) / "calibration.txt").unlink()
    camera = read_first_view(tmp_path).camera
    assert (camera.focal, camera.centre) == ((525, 525), (319.5, 239.5))


def test_intrinsics_without_a_size_are_in_pixels_of_the_images(tmp_path):
    fields = {"fx": 71, "fy": 72, "cx": 30, "cy": 25}
    (write_tum(tmp_path, SHOTS[:1]) / "intrinsics.json").write_text(json.dumps(fields))
    camera = read_first_view(tmp_path).camera
    assert (camera.focal, camera.centre) == ((71, 72), (30, 25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("70 70 31.5 23.5 0.1", r"calibration\.txt: expected the 4 numbers"),
        ("70 -70 31.5 23.5", r"calibration\.txt: fy"),
        ("140 140 63.5 47.5", "principal point is at cx=63.5"),
    ],
)
def test_unusable_calibration_is_explained(tmp_path, text, message):
    (write_tum(tmp_path, SHOTS) / "calibration.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_first_view(tmp_path)


def test_digest_covers_calibration_txt(tmp_path):
    original = content_digest(write_tum(tmp_path, SHOTS) / "rgb.txt", SceneRecipe())
    (tmp_path / "calibration.txt").write_text("71 71 31.5 23.5")
    assert content_digest(tmp_path / "rgb.txt", SceneRecipe()) != original


def test_nerfstudio_top_level_overrides_frames_key_by_key(tmp_path):
    top_level = {"fl_y": None, "camera_model": "OPENCV"}
    per_frame = {"fl_x": 10, "fl_y": 75, "cx": 1, "h": 99, "camera_model": "OPENCV_FISHEYE"}
    camera = read_first_view(write_nerfstudio(tmp_path, SHOTS[:1], top_level, per_frame)).camera
    assert (camera.focal, camera.centre) == ((FOCAL, 75), (31.5, 23.5))


@pytest.mark.parametrize(
    ("top_level", "per_frame", "expected"),
    [
        ({"k1": 0.1, "k4": 40}, {}, (0.1, 40, 0)),
        ({"k4": 40}, {}, (0, 40, 0)),
        ({"distortion_params": [0.1, 0, 0, 40, 0.05, 0], "k1": 0.5}, {}, (0.1, 40, 0.05)),
        ({}, {"distortion_params": [0.3, 0, 0, 0, 0.05, 0]}, (0.3, 0, 0.05)),
        ({"p1": 0.05}, {"k1": 0.5}, (0, 0, 0.05)),
        ({"k4": 40}, {"k1": 0.3}, (0.3, 0, 0)),
    ],
)
def test_nerfstudio_distortion_follows_its_parser(tmp_path, top_level, per_frame, expected):
    view = read_first_view(write_nerfstudio(tmp_path, [COORDINATE_SHOT], top_level, per_frame))
    (k1, k4, p1), x, y = expected, (56 - 31.5) / FOCAL, (40 - 23.5) / FOCAL
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k4 * r2**4
    distorted = np.array([x * radial + 2 * p1 * x * y, y * radial + p1 * (r2 + 2 * y * y)])
    source_pixel = FOCAL * distorted + (31.5, 23.5)
    assert view.colour[40, 56, :2] / 4 == pytest.approx(source_pixel, abs=1 / 8)
