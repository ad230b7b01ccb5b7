from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from helpers import RECIPE, box, model_of, prepared_store, trainer_of
from reconbench.csv_files import read_csv, write_csv
from reconbench.data.tasks import Task
from reconbench.errors import BadFileError
from reconbench.methods.base import LoopSettings
from reconbench.records import RecordWriter
from reconbench.reporting.latex import latex
from reconbench.reporting.twins import markdown
from reconbench.stages import calibrate, score_input, train
from reconbench.stages.runner import Running
from reconbench.training.model_cards import ModelCard, read_card
from reconbench.training.model_files import read_weights, save_model


def job(output):
    return Running(output, RecordWriter(output.with_suffix(".jsonl")))


def test_the_level_follows_the_validation_shapes_and_ignores_the_test_shapes(store, tmp_path):
    trainer_of(model := model_of("onet"), store, tmp_path, budget=2).train()
    settings = model.settings.model_dump(mode="json")
    details = {"split_digest": "", "parameters": 0, "oracle": False}
    card = ModelCard(method="onet", settings=settings, camera=model.camera, **details)
    save_model(tmp_path / "onet.safetensors", model, card)
    sizes = {"large": (1, 1, 1), "thin": (1, 0.1, 0.1)}
    meshes = {name: (box((0, 0, 0), size), "") for name, size in sizes.items()}
    large, thin = prepared_store(tmp_path / "boxes", meshes).shapes

    def level(validation, test):
        shapes = [replace(validation, split="validation"), replace(test, split="test")]
        replace(store, shapes=shapes).save(index := tmp_path / "index.json")
        running = job(tmp_path / f"{validation.id}-{test.id}.safetensors")
        calibrate.run(running, index, tmp_path / "onet.safetensors", 32, 16)
        return read_card(running.output).level

    assert level(large, large) == level(large, thin) < level(thin, large)


def test_the_input_row_scores_the_voxels_and_points_as_they_are(tmp_path):
    high = np.array([0.5, 0.29, 0.1])
    prepared_store(tmp_path, {"box": (box(-high, high), "test")})

    def scores(task):
        running = job(tmp_path / f"{task}.csv")
        score_input.run(running, tmp_path / "index.json", ["box"], task, "onet")
        return pd.read_csv(running.output).iloc[0]

    truth = high + 0.75 / RECIPE.truth_resolution
    voxels = np.array([16, 10, 4]) / 32
    both = np.minimum(truth, voxels).prod()
    assert scores(Task.VOXELS32)["iou"] == pytest.approx(
        both / (truth.prod() + voxels.prod() - both), abs=0.015
    )
    few, many = scores(Task.POINTS300), scores(Task.POINTS3000)
    assert few[["iou", "nc"]].isna().all() and not few["failed"]
    area = 8 * truth @ np.roll(truth, 1)
    assert few["completeness"] == pytest.approx(0.5 * np.sqrt(area / 300), 0.1)
    assert many["cd"] < 0.6 * few["cd"]


def test_pretrained_weights_are_loaded_or_refused(store, tmp_path):
    model = model_of("onet", resnet={"pretrained": "some/repo"}, schedule={"steps": 0})
    weights = {
        name: torch.ones_like(each) for name, each in model.encoder.resnet.state_dict().items()
    }
    store.save(tmp_path / "index.json")

    def start_from(name, weights):
        safetensors.torch.save_file(weights, path := tmp_path / "hub.safetensors")
        arguments = "onet", model.settings.model_dump(mode="json"), LoopSettings(), 1, 0, {}
        train.run(
            job(tmp_path / name), tmp_path / "index.json", *arguments, {"some/repo": path}, {}
        )
        return read_weights(tmp_path / name)

    trained = start_from("fits", weights | {"fc.weight": torch.zeros(3)})
    assert (trained["encoder.resnet.layer4.0.conv2.weight"] == 1).all()
    with pytest.raises(BadFileError, match=r"some/repo: has no conv1\.weight"):
        start_from("wider", weights | {"conv1.weight": torch.zeros(64, 3, 7, 7)})


def test_names_stay_text_in_every_format(tmp_path):
    names = ["=1+1", "-x", "'quoted", "02691156", "NA", "a,b"]
    write_csv(tmp_path / "a.csv", pd.DataFrame({"name": names, "value": -1.5}))
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert read_csv(tmp_path / "a.csv", ("name",))["name"].tolist() == names
    cells = [["h"], [r"<b>|[a](b)_\x{&}"]]
    assert markdown(cells).splitlines()[2] == r"| \<b\>\|[a]\(b)\_\\x{\&} |"
    assert r"(b)\_\textbackslash{}x\{\&\} \\" in latex(cells, "")
