"""Copies of a seen capture are not scored as unseen scenes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from helpers import ROOT, real_data
from reconbench.planning.config import read_settings
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.scene_data import SceneData
from scene_captures import trace_orbit, transform_poses, write_nerfstudio, write_tum, write_xnerf

SHOTS = trace_orbit(12)


def plan_scenes(directory):
    """Return the scenes' data, and the warnings for the start of a run."""
    settings = read_settings({"preset": "smoke", "scenes": directory}, ROOT)
    shapes = DataJobs(settings)
    return SceneData(settings, shapes), shapes.warnings


def write_jpeg_copy(directory):
    for path in write_nerfstudio(directory, SHOTS).glob("c*.png"):
        Image.open(path).copy().save(path, "JPEG", quality=85)


COPY_WRITERS = {
    "exact": lambda directory: shutil.copytree(directory.with_name("a"), directory),
    "another layout": lambda directory: write_xnerf(directory, SHOTS),
    "JPEG": write_jpeg_copy,
    "trimmed": lambda directory: write_tum(directory, SHOTS[7:]),
    "extended": lambda directory: write_tum(directory, trace_orbit(26)),
    "another origin": lambda directory: write_tum(
        directory, transform_poses(SHOTS, lambda pose: pose + np.eye(4, k=3))
    ),
}


@pytest.mark.parametrize("name", COPY_WRITERS)
def test_copy_of_seen_capture_is_dropped_with_warning(tmp_path, name):
    write_tum(tmp_path / "scenes/a", SHOTS)
    COPY_WRITERS[name](tmp_path / "scenes/b")
    data, warnings = plan_scenes(tmp_path / "scenes")
    assert (data.seen, data.unseen, list(data.jobs)) == (["a"], [], ["a"])
    assert warnings == ["Scene b is left out, as it duplicates the seen scene a."]


@pytest.mark.parametrize(
    "shots",
    [
        trace_orbit(12, spheres=[((0, 0, 0), 0.2), ((0, 0, 0.2), 0.02)]),
        [replace(shot, colour=shot.colour[..., ::-1]) for shot in SHOTS],
    ],
    ids=["small object added", "other colours"],
)
def test_different_scene_of_same_rig_is_kept(tmp_path, shots):
    write_tum(tmp_path / "scenes/a", SHOTS)
    write_tum(tmp_path / "scenes/b", shots)
    data, warnings = plan_scenes(tmp_path / "scenes")
    assert (data.unseen, warnings) == (["b"], [])


def test_real_scenes_of_one_rig_are_kept():
    assert len(plan_scenes(real_data("xnerf"))[0].unseen) == 4
