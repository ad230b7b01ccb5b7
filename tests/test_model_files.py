"""Checksums, damage and compatibility of model files."""

import json

import pytest
import safetensors.torch
import torch
from torch import nn

from helpers import ROOT, model_of
from reconbench import reconstruct
from reconbench.errors import BadFileError
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.model_cards import ModelCard, read_card
from reconbench.training.model_files import load_model, read_weights, save_model
from reconbench.training.snapshots import Snapshots


def make_card(method, model):
    settings = model.settings.model_dump(mode="json")
    fields = {"split_digest": "abc", "parameters": 1, "oracle": False, "level": 0.25}
    return ModelCard(method=method, settings=settings, camera=model.camera, **fields)


def make_version_1_metadata(method, model):
    keys = {"method", "settings", "camera", "split_digest", "parameters", "oracle", "level"}
    return {"version": 1, **make_card(method, model).model_dump(mode="json", include=keys)}


def write_model_file(path, model, metadata_text):
    safetensors.torch.save_file(model.state_dict(), path, {"reconbench": metadata_text})


def make_tied_model():
    model = nn.Module()
    model.encoder = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 1))
    model.stem = model.encoder[0]
    return model


@pytest.fixture(scope="module")
def onet():
    return model_of("onet")


@pytest.fixture
def model_path(onet, tmp_path):
    save_model(path := tmp_path / "onet.safetensors", onet, make_card("onet", onet))
    return path


def test_reconstruct_refuses_a_model_with_zeroed_weights(model_path):
    with model_path.open("r+b") as file:
        file.seek(model_path.stat().st_size // 2)
        file.write(bytes(4096))
    with pytest.raises(BadFileError, match=r"onet\.safetensors: damaged.*checksum"):
        reconstruct(model_path, ROOT / "tests/awkward/images/alpha.png")


@pytest.mark.parametrize("read_file", [read_card, read_weights, load_model])
@pytest.mark.parametrize(
    ("original", "replacement"),
    [(b'level\\": 0.25', b'level\\": 0.35'), (b'"F32"', b'"I32"'), (b'n\\": 2', b'n\\": 1')],
    ids=["level", "dtype", "version"],
)
def test_checksum_covers_the_header(model_path, read_file, original, replacement):
    model_path.write_bytes(model_path.read_bytes().replace(original, replacement, 1))
    with pytest.raises(BadFileError, match=r"onet\.safetensors: damaged.*checksum"):
        read_file(model_path)


def test_model_file_bytes_are_reproducible(model_path, tmp_path):
    save_model(copy_path := tmp_path / "copy.safetensors", *load_model(model_path))
    assert copy_path.read_bytes() == model_path.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        '{"version": 1, "meth',
        "[1]",
        "[" * 100_000,
        {"version": 2},
        {"parameters": "many", "oracle": None},
        {"camera": {"size": "large"}},
        {"settings": {"resnet": 3, "decoder": 4}},
        {"settings": {"resnet": {"widths": [8, 8, 8, 8]}}},
    ],
    ids=lambda damage: str(damage)[:24],
)
def test_damaged_metadata_gives_one_line_with_the_path(onet, tmp_path, damage):
    if isinstance(damage, dict):
        damage = json.dumps(make_version_1_metadata("onet", onet) | damage)
    write_model_file(path := tmp_path / "onet.safetensors", onet, damage)
    with pytest.raises(BadFileError) as error:
        load_model(path)
    (line,) = str(error.value).splitlines()
    assert line.startswith(f"{path}: ") and len(line) < len(str(path)) + 400


@pytest.mark.parametrize(
    ("method", "added_settings"),
    [("genre", ("bottleneck_skip", "up_kernel")), ("disn", ("input_size", "pretrained_head"))],
)
def test_version_1_model_predicts_with_its_own_network(tmp_path, method, added_settings):
    model = model_of(method).eval()  # the smoke preset has the networks of version 1
    metadata = make_version_1_metadata(method, model)
    for name in added_settings:
        del metadata["settings"][name]
    write_model_file(path := tmp_path / "old.safetensors", model, json.dumps(metadata))
    inputs, points = {"image": torch.rand(1, 3, 32, 32)}, torch.rand(1, 50, 3) - 0.5
    assert torch.equal(load_model(path)[0].field(inputs)(points), model.field(inputs)(points))


def test_model_file_holds_tied_weights(onet, tmp_path):
    model, path = make_tied_model(), tmp_path / "tied.safetensors"
    save_model(path, model, make_card("onet", onet))
    torch.testing.assert_close(read_weights(path), dict(model.state_dict()), rtol=0, atol=0)


def test_snapshot_holds_tied_weights(tmp_path):
    model, restored = make_tied_model(), make_tied_model()
    Snapshots(tmp_path).save(model, 7, 1.5)
    assert list(Snapshots(tmp_path).replay(restored)) == [(7, 1.5)]
    assert torch.equal(restored.stem.weight, model.encoder[0].weight)


def test_checkpoint_holds_tied_weights(tmp_path):
    model, checkpoints = make_tied_model(), Checkpoints(tmp_path / "checkpoint.pt")
    checkpoints.save({"weights": model.state_dict()})
    torch.testing.assert_close(checkpoints.load()["weights"], model.state_dict(), rtol=0, atol=0)


def test_damaged_snapshot_is_refused(tmp_path):
    Snapshots(tmp_path).save(model := make_tied_model(), 7, 1.5)
    path = tmp_path / "step7.safetensors"
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(BadFileError, match=r"step7\.safetensors: damaged"):
        list(Snapshots(tmp_path).replay(model))
