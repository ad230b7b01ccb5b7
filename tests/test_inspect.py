"""What `inspect` says of images and model files, and the solid that it writes."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import reconbench
from helpers import ROOT, as_trimesh, box, joined, model_of
from reconbench.cli import app
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import save_model


def run_inspect(path):
    result = CliRunner().invoke(app, ["inspect", "--json", str(path)], catch_exceptions=False)
    return json.loads(result.stdout)


def test_mean_colour_of_an_image_is_weighted_by_alpha(tmp_path):
    pixels = np.uint8([[[255, 0, 0, 255], [0, 0, 255, 85], [0, 255, 0, 0]]])
    Image.fromarray(pixels).save(tmp_path / "image.png")
    assert run_inspect(tmp_path / "image.png")["mean_colour"] == pytest.approx([0.75, 0, 0.25])


def test_solid_leaves_out_a_stray_speck(tmp_path, monkeypatch):
    monkeypatch.setattr("reconbench.commands.inspect.TRUTH_RESOLUTION", 32)
    mesh = joined(box((0, 0, 0), (1, 1, 1)), box((100, 0, 0), (100.001, 0.001, 0.001)))
    as_trimesh(mesh).export(tmp_path / "cube.obj")
    facts = reconbench.inspect(tmp_path / "cube.obj", solid=tmp_path / "solid.ply")
    upper_bound = reconbench.inspect(tmp_path / "solid.ply")["bounds"][1]
    assert upper_bound == pytest.approx([1 + 0.75 / 32] * 3, abs=0.01)  # the truth's margin
    assert "12 stray faces" in facts["warnings"][0]


def test_model_file_gives_its_metadata(tmp_path):
    model = model_of("scenes/xnerf")
    fields = {"method": "xnerf", "split_digest": "abc", "parameters": 7, "oracle": False}
    card = ModelCard(settings=model.settings.model_dump(), camera=None, **fields)
    save_model(tmp_path / "model.safetensors", model, card)
    facts = run_inspect(tmp_path / "model.safetensors")
    assert facts["kind"] == "model" and facts["metadata"].items() >= fields.items()
    assert facts["metadata"]["settings"]["voxel"] == 0.03


def test_consistency_check_can_be_turned_off_on_the_command_line():
    arguments = ["inspect", str(ROOT / "tests/reported/scene_inconsistent")]
    assert "disagree" in str(CliRunner().invoke(app, arguments).exception)
    assert CliRunner().invoke(app, [*arguments, "--no-check-consistency"]).exit_code == 0
