"""The `reconstruct` command, with an analytic field in place of a trained model's."""

import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from helpers import ROOT, model_of
from reconbench.cli import app
from reconbench.geometry.image_files import read_image
from reconbench.geometry.mesh_files import read_mesh
from reconbench.training.model_cards import ModelCard

PHOTOS = ROOT / "tests/reported/photo_mixed_formats"


@pytest.fixture
def run_reconstruct(monkeypatch, tmp_path):
    """Run the command with a model whose field is `peak` at the origin and falls with distance."""

    def run(*inputs, row="onet", peak=0.5):
        model = model_of(row)
        card = ModelCard.model_construct(oracle=False, level=0.0)
        module = "reconbench.commands.reconstruct"
        monkeypatch.setattr(f"{module}.load_model", lambda *_: (model, card))
        monkeypatch.setattr(
            f"{module}.field_of", lambda *_: lambda points: peak - np.linalg.norm(points, axis=-1)
        )
        arguments = ["reconstruct", "model", *inputs, "-o", tmp_path / "out", "--resolution", 32]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_every_file_of_directory_gets_mesh_or_message(run_reconstruct, tmp_path):
    photos = shutil.copytree(PHOTOS, tmp_path / "photos")
    shutil.copy(photos / "IMG_5.JPG", photos / "IMG_0.JPG")
    (photos / "IMG_7.DNG").touch()
    result = run_reconstruct(photos)
    written_names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert written_names == ["IMG_0.JPG.ply", "IMG_5.ply"] and result.exit_code == 1
    for message in ("IMG_0.HEIC: the HEIC", "IMG_1.HEIC: the HEIC", "IMG_7.DNG: skipped"):
        assert message in result.output


@pytest.mark.parametrize(("peak", "is_lowered"), [(0.5, False), (-0.1, True)])
def test_lowered_level_is_reported(run_reconstruct, peak, is_lowered):
    output = run_reconstruct(PHOTOS / "IMG_5.JPG", peak=peak).output
    assert ("IMG_5.JPG: " in output and "level" in output and "lowered" in output) == is_lowered


def test_stray_point_does_not_scale_the_mesh(run_reconstruct, tmp_path):
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    sphere = 10 + 2 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    np.savetxt(tmp_path / "scan.xyz", np.r_[sphere, [[90, 0, 0]]])
    result = run_reconstruct(tmp_path / "scan.xyz", row="points300/ifnet")
    assert "scan.xyz: dropped 1 stray points" in result.output
    bounds = read_mesh(tmp_path / "out/scan.ply").bounds
    np.testing.assert_allclose(bounds, [[8] * 3, [12] * 3], atol=0.02)


def test_large_16_bit_image_is_not_copied_at_full_size(run_reconstruct, tmp_path):
    pixels = np.full((4100, 4100), 65535, np.uint16)
    pixels[1000:3000, 1000:3000] = 9000
    Image.fromarray(pixels).save(tmp_path / "large.png", compress_level=1)
    run_reconstruct(PHOTOS / "IMG_5.JPG")  # imports and compilation are not measured
    tracemalloc.start()  # it sees NumPy's arrays, but not the one image that Pillow decodes
    try:
        result = run_reconstruct(tmp_path / "large.png")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.exit_code == 0 and peak_bytes < 1.5 * pixels.nbytes


def test_reduced_image_keeps_its_orientation(tmp_path, monkeypatch):
    monkeypatch.setattr("reconbench.geometry.image_files.MIN_REDUCED_PIXEL_COUNT", 200)
    monkeypatch.setattr("reconbench.geometry.image_files.STRIP_PIXEL_COUNT", 100)
    pixels = np.random.default_rng(0).integers(256, size=(10, 20), dtype=np.uint8)
    (exif := Image.Exif())[0x0112] = 6  # rotate clockwise
    Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save(tmp_path / "a.png", exif=exif)
    actual = np.asarray(read_image(tmp_path / "a.png", at_least=10))[..., 0]
    assert np.array_equal(actual, np.rot90(pixels, -1))
