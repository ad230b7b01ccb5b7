"""Which frames of a capture are used, and what is read from them."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import reconbench
from reconbench.data.scenes.folders import open_scene
from reconbench.data.scenes.recipe import SceneRecipe
from scene_captures import (
    RADIUS,
    WRITERS,
    format_tum_pose,
    make_orbit_pose,
    trace_orbit,
    write_nerfstudio,
    write_tum,
)

REPORTED = Path(__file__).with_name("reported")
SHOTS = trace_orbit()


def read_capture(path):
    return open_scene(path, SceneRecipe(), min_view_count=1)


def replace_shot(index, **changes):
    return [*SHOTS[:index], replace(SHOTS[index], **changes), *SHOTS[index + 1 :]]


def write_trajectory(directory, times):
    lines = [f"{time} {format_tum_pose(make_orbit_pose(0.5 * time))}\n" for time in times]
    (directory / "groundtruth.txt").write_text("".join(lines))


@pytest.mark.parametrize("name", ["lost_pose", "empty_depth", "calibration_txt", "slow_poses"])
def test_reported_capture_back_projects_onto_its_sphere(name):
    expected = json.loads((REPORTED / "expected.json").read_text())[f"scene_{name}"]["right"]
    views = read_capture(REPORTED / f"scene_{name}").views
    radii = np.linalg.norm(np.concatenate([view.cloud()[0] for view in views]), axis=1)
    assert len(views) == expected["views"]
    assert np.abs(radii - expected["sphere_radius"]).max() < 6e-4  # depths are rounded to 1 mm


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 0])
def test_lost_pose_is_skipped_with_a_warning(tmp_path, write, value):
    facts = reconbench.inspect(write(tmp_path, replace_shot(2, pose=np.full((4, 4), value))))
    (warning,) = facts["warnings"]
    assert facts["view_count"] == 6
    assert "pose" in warning and ("c2.png" in warning or "view3" in warning)


@pytest.mark.parametrize("text", ["", "-nan(ind) " * 7, "1.#QNAN " * 7, "0 0 0 NaN 0 0 1"])
def test_any_spelling_of_a_lost_tum_pose_is_skipped(tmp_path, text):
    path = write_tum(tmp_path, SHOTS) / "groundtruth.txt"
    path.write_text("\n".join([f"0.0 {text}", *path.read_text().splitlines()[1:]]))
    assert reconbench.inspect(tmp_path)["view_count"] == 6


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("value", [0, 65535, 60000], ids=["zero", "saturated", "distant"])
def test_unusable_depth_is_skipped_with_a_warning(tmp_path, write, value):
    (path,) = (*write(tmp_path, SHOTS).glob("z0.png"), *tmp_path.glob("view1/depth.png"))
    Image.fromarray(np.full((48, 64), value, np.uint16)).save(path)
    facts = reconbench.inspect(tmp_path)
    (warning,) = facts["warnings"]
    assert facts["view_count"] == 6 and path.name in warning


def test_frame_without_a_depth_file_is_skipped_with_a_warning(tmp_path):
    fields = json.loads((write_nerfstudio(tmp_path, SHOTS) / "transforms.json").read_text())
    del fields["frames"][4]["depth_file_path"]
    (tmp_path / "transforms.json").write_text(json.dumps(fields))
    expected = ["skipped 1 frame (c4.png): there is no depth_file_path"]
    assert reconbench.inspect(tmp_path)["warnings"] == expected


def test_unusable_test_frame_is_not_replaced_by_a_training_frame(tmp_path):
    shots = replace_shot(1, depth=np.zeros((48, 64)))
    write_nerfstudio(tmp_path, shots, {"test_filenames": ["c1.png"]})
    with pytest.raises(reconbench.UserError, match=r"no held-out frame is usable.*z1\.png"):
        reconbench.inspect(tmp_path)


@pytest.mark.parametrize("interval", [0.05, 0.1, 0.2])
def test_slow_trajectory_is_interpolated(tmp_path, interval):
    write_trajectory(write_tum(tmp_path, SHOTS), np.arange(-0.45 * interval, 7, interval))
    poses = [view.camera.pose for view in read_capture(tmp_path).views]
    chord_error = 0.8 * (1 - np.cos(0.5 * interval / 2))
    np.testing.assert_allclose(poses, [shot.pose for shot in SHOTS], atol=chord_error, rtol=0)


def test_gap_in_a_trajectory_is_not_interpolated(tmp_path):
    write_trajectory(write_tum(tmp_path, SHOTS), [0, 1, 2, 2.7, 3.3, 4, 5, 6])
    expected = ["skipped 1 frame (c3.png): groundtruth.txt has no pose near that time"]
    assert reconbench.inspect(tmp_path)["warnings"] == expected


def test_views_with_measured_poses_are_held_out(tmp_path):
    write_trajectory(write_tum(tmp_path, SHOTS), [0, 1, 2, 3, 4, 4.95, 5.05, 5.95, 6.05])
    scene = read_capture(tmp_path)
    assert len(scene.views) == 7 and list(scene.held_out("test")) == [4]


@pytest.mark.parametrize("write", WRITERS)
def test_colour_under_transparent_pixels_is_replaced_by_black(tmp_path, write):
    hidden = np.uint8([255, 0, 255, 0])
    shots = [
        replace(s, colour=np.where(s.depth[..., None] > 0, np.insert(s.colour, 3, 255, 2), hidden))
        for s in SHOTS
    ]
    assert np.array_equal(read_capture(write(tmp_path, shots)).views[0].colour, SHOTS[0].colour)


def test_unused_fourth_channel_is_ignored(tmp_path):
    shots = [replace(shot, colour=np.insert(shot.colour, 3, 0, axis=2)) for shot in SHOTS]
    assert np.array_equal(read_capture(write_tum(tmp_path, shots)).views[0].colour, SHOTS[0].colour)


@pytest.mark.parametrize(
    ("header", "separator", "line_format"),
    [("time;value\n", ";", "{}"), ("", '","', '"{}"'), ("", "\t", "{}  # a comment")],
)
def test_exported_lists_read_like_plain_ones(tmp_path, header, separator, line_format):
    expected = reconbench.inspect(write_tum(tmp_path, SHOTS))
    for path in tmp_path.glob("*.txt"):
        lines = [line.replace(" ", separator) for line in path.read_text().splitlines()]
        path.write_text(header + "\n".join(map(line_format.format, lines)))
    assert reconbench.inspect(tmp_path) == expected


def test_prepared_scene_is_described_like_its_capture(tmp_path):
    read_capture(REPORTED / "scene_lost_pose").save(tmp_path / "scene.h5")
    facts = reconbench.inspect(tmp_path / "scene.h5")
    assert facts == reconbench.inspect(REPORTED / "scene_lost_pose")
    assert facts["bounds"][1] == pytest.approx([RADIUS] * 3, abs=6e-4)


def test_prepared_scene_can_be_read_while_h5py_has_it_open(tmp_path):
    read_capture(REPORTED / "scene_rgba").save(path := tmp_path / "scene.h5")
    with h5py.File(path):
        assert reconbench.inspect(path)["view_count"] == 7
