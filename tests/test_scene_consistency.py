"""The check of a capture's views against each other."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import reconbench
from helpers import real_data
from reconbench.data.scenes.folders import read_scene
from reconbench.data.scenes.recipe import SceneRecipe
from scene_captures import (
    FLIP_Y_AND_Z,
    WRITERS,
    look_at,
    trace_orbit,
    trace_shot,
    transform_poses,
    write_nerfstudio,
    write_tum,
    write_xnerf,
)

SHOTS = trace_orbit(spheres=[((0, 0, 0), 0.2), ((0.2, 0.15, 0.1), 0.08)])
ROOM = [(0, -3), (0, 3), (1, -3), (1, 3), (2, 0)]


@pytest.fixture(autouse=True)
def small_sample(request, monkeypatch):
    """A sixth of the sample suffices for exact depths, and shortens each search."""
    if "real" not in request.node.name:
        monkeypatch.setattr("reconbench.data.scenes.reprojection.SAMPLE_COUNT", 1000)


def flip_axes(pose):
    return pose @ FLIP_Y_AND_Z


def scale_translation(pose, factor=4):
    return np.c_[pose[:, :3], [*factor * pose[:3, 3], 1]]


def invert_opengl_pose(pose):
    return flip_axes(np.linalg.inv(flip_axes(pose)))


@pytest.mark.parametrize(
    ("write", "mistake", "correction"),
    [
        (write_nerfstudio, flip_axes, r"the camera axes follow OpenCV's [^;]*\);"),
        (write_nerfstudio, invert_opengl_pose, r"the poses are inverted \(world-to-[^)]*\);"),
        (write_tum, flip_axes, "the camera axes follow OpenGL's"),
        (write_tum, scale_translation, r"the scale.*by 0\.25 .*depth_unit to 0\.0008 "),
        (write_xnerf, np.linalg.inv, r"the poses are inverted \(camera-to-[^)]*\);"),
        (write_xnerf, lambda pose: scale_translation(pose, 1000), r"the scale.*by 0\.001 "),
        (write_nerfstudio, lambda pose: scale_translation(flip_axes(pose)), ".*OpenCV.*by 0.25 "),
    ],
)
def test_wrong_poses_are_refused_with_their_correction(tmp_path, write, mistake, correction):
    with pytest.raises(reconbench.UserError, match=f"would agree if {correction}"):
        reconbench.inspect(write(tmp_path, transform_poses(SHOTS, mistake)))


def test_quaternions_with_w_first_are_named(tmp_path):
    path = write_tum(tmp_path, SHOTS) / "groundtruth.txt"
    np.savetxt(path, np.loadtxt(path)[:, [0, 1, 2, 3, 7, 4, 5, 6]])
    with pytest.raises(reconbench.UserError, match="if the quaternions are ordered qw qx qy qz"):
        reconbench.inspect(tmp_path)


def test_inverted_orbit_of_a_symmetric_object_is_refused(tmp_path):
    with pytest.raises(reconbench.UserError, match="inverted"):
        reconbench.inspect(write_tum(tmp_path, transform_poses(trace_orbit(), np.linalg.inv)))


def test_named_depth_unit_makes_the_reported_capture_readable():
    path = Path(__file__).with_name("reported") / "scene_inconsistent"
    with pytest.raises(reconbench.UserError, match=r"set depth_unit to 0\.001 "):
        reconbench.inspect(path)
    assert reconbench.inspect(path, depth_unit=0.001)["bounds"][1] == pytest.approx(
        [0.5] * 3, 0.002
    )


def test_depth_unit_is_named_when_every_depth_is_out_of_range(tmp_path):
    with pytest.raises(reconbench.UserError, match=r"set depth_unit to 0\.001 "):
        reconbench.inspect(write_nerfstudio(tmp_path, SHOTS), depth_unit=1)


def test_disagreement_with_no_correction_is_refused(tmp_path):
    shots = [replace(s, depth=s.depth * 0.87**index) for index, s in enumerate(trace_orbit(5, 0.1))]
    with pytest.raises(reconbench.UserError, match="no other pose convention or depth scale"):
        reconbench.inspect(write_tum(tmp_path, shots))


def test_refusal_names_the_setting_that_disables_the_check(tmp_path):
    write_xnerf(tmp_path, transform_poses(SHOTS, np.linalg.inv))
    with pytest.raises(reconbench.UserError, match="set check_consistency to false"):
        reconbench.inspect(tmp_path)
    assert reconbench.inspect(tmp_path, check_consistency=False)["view_count"] == len(SHOTS)


def test_single_misplaced_view_is_named(tmp_path):
    shots = [*SHOTS[:6], replace(SHOTS[6], pose=scale_translation(SHOTS[6].pose, 0.5))]
    shots = [replace(s, depth=np.where(s.depth > 0, s.depth, 2)) for s in shots]
    (warning,) = reconbench.inspect(write_tum(tmp_path, shots))["warnings"]
    assert "c6.png disagrees" in warning


def add_noise(shots):
    rng = np.random.default_rng(0)
    return [replace(s, depth=s.depth * rng.normal(1, 0.04, s.depth.shape)) for s in shots]


def trace_panorama(radius, step):
    directions = [np.array([np.cos(step * n), np.sin(step * n), 0]) for n in range(4)]
    poses = [look_at(radius * d + (0, 0, 1.5), 2 * d + (0, 0, 0.5)) for d in directions]
    return [trace_shot(pose, (), ROOM) for pose in poses]


SOUND_CAPTURES = {
    "one view": lambda: SHOTS[:1],
    "opposite views": lambda: trace_orbit(2, np.pi),
    "quarter turns": lambda: trace_orbit(4, np.pi / 2),
    "noisy depth": lambda: add_noise(SHOTS),
    "tripod": lambda: trace_panorama(0, 0.4),
    "outward rig": lambda: add_noise(trace_panorama(0.5, np.pi / 2)),
    "along a wall": lambda: [
        trace_shot(look_at((1.75 * n, 0, 1), (1.75 * n, 2, 1)), (), [(1, 2)]) for n in range(5)
    ],
}


@pytest.mark.parametrize("name", SOUND_CAPTURES)
def test_sound_capture_is_accepted(tmp_path, name):
    shots = SOUND_CAPTURES[name]()
    facts = reconbench.inspect(write_nerfstudio(tmp_path, shots))
    assert facts["view_count"] == len(shots) and "disagree" not in str(facts["warnings"])


@pytest.mark.parametrize("write", WRITERS)
def test_georeferenced_capture_keeps_its_coordinates(tmp_path, write):
    offset = np.zeros((4, 4))
    offset[:3, 3] = 5e5, 5.4e6, 100
    shots = transform_poses(trace_orbit(), lambda pose: pose + offset)
    upper_bound = reconbench.inspect(write(tmp_path, shots))["bounds"][1]
    assert upper_bound == pytest.approx(offset[:3, 3] + 0.2, rel=0, abs=6e-4)


@pytest.mark.parametrize("number", range(1, 11))
def test_real_scene_is_accepted(number):
    """In scenes 7 and 9, most points of view 5 are more than 3% off."""
    facts = reconbench.inspect(real_data("xnerf") / f"scene{number}")
    assert (facts["view_count"], facts["warnings"]) == (7, [])


@pytest.mark.parametrize(("factor", "correction"), [(4, "0.25"), (5, "0.2"), (0.2, "5")])
def test_real_sequence_with_a_wrong_scale_is_refused(tmp_path, factor, correction):
    path = shutil.copytree(
        real_data("rgbd-sample"), tmp_path / "scene", copy_function=shutil.copyfile
    )
    rows = np.loadtxt(path / "groundtruth.txt")
    np.savetxt(path / "groundtruth.txt", rows * [1, factor, factor, factor, 1, 1, 1, 1])
    with pytest.raises(reconbench.UserError, match=f"multiply the translations by {correction} "):
        read_scene(path / "rgb.txt", SceneRecipe(longest_side=96))
