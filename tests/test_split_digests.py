"""The split's digest decides which saved models and exports fit a data set."""

import json

import numpy as np
import pytest
import safetensors.numpy

from dataset_helpers import make_config, plan_data
from helpers import ROOT
from reconbench.errors import UserError
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan

# What the first release computed for the `dataset_path` fixture, whatever `up` was.
FIRST_RELEASE_DIGEST, FIRST_RELEASE_LISTED_DIGEST = "c978a1d7ea0b", "ebb994b8e9f7"
TRIANGLE_OBJ = "v 0 0 0\nv 1 0 0\nv 0 {} 0\nf 1 2 3\n"


@pytest.fixture
def dataset_path(tmp_path):
    for number in range(16):
        path = tmp_path / "meshes" / ("cup", "pan")[number // 10] / f"s{number}.obj"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(TRIANGLE_OBJ.format(number + 1))
    return tmp_path / "meshes"


def plan_pinned_model(dataset_path, split_digest, **overrides):
    card = {"version": 1, "method": "onet", "settings": {}, "camera": {"size": 32}, "level": 0}
    card |= {"split_digest": split_digest, "parameters": 1, "oracle": False}
    path = dataset_path.with_name("onet.safetensors")
    safetensors.numpy.save_file({"w": np.zeros(1)}, path, {"reconbench": json.dumps(card)})
    config = make_config(dataset_path, methods=["onet"], pinned={"onet": path}, **overrides)
    return Plan(read_settings(config, ROOT))


def plan_external_row(dataset_path, split_digest, **overrides):
    (directory := dataset_path.with_name("predictions")).mkdir(exist_ok=True)
    (directory / f"{plan_data(dataset_path).scored[0].id}.obj").write_text(TRIANGLE_OBJ.format(1))
    stamp = {"task": "image", "split": "test", "poses": "2dof", "split_digest": split_digest}
    (directory / "split.json").write_text(json.dumps(stamp))
    config = make_config(dataset_path, methods=["mine"], external={"mine": directory}, **overrides)
    return Plan(read_settings(config, ROOT))


@pytest.mark.parametrize("plan_row", [plan_pinned_model, plan_external_row])
def test_row_made_for_another_up_axis_is_refused(dataset_path, plan_row):
    split_digest = plan_data(dataset_path).split_digest
    assert not plan_row(dataset_path, split_digest, up="y").data.warnings
    with pytest.raises(UserError, match=r"another (data set or )?split"):
        plan_row(dataset_path, split_digest, up="z")


@pytest.mark.parametrize("plan_row", [plan_pinned_model, plan_external_row])
@pytest.mark.parametrize("up", ["y", "z"])
def test_first_release_row_is_accepted_with_a_note(dataset_path, plan_row, up):
    plan = plan_row(dataset_path, FIRST_RELEASE_DIGEST, up=up)
    (warning,) = plan.data.warnings
    assert "did not record the up axis" in warning
    assert warning in plan.targets["table1.csv"]["table1.csv"].job.arguments["context"]["note"]


def test_first_release_model_is_refused_on_changed_data(dataset_path):
    (dataset_path / "cup/s0.obj").write_text(TRIANGLE_OBJ.format(99))
    with pytest.raises(UserError, match="another data set or split"):
        plan_pinned_model(dataset_path, FIRST_RELEASE_DIGEST)


def test_first_release_model_is_accepted_with_listed_novel_test_shapes(tmp_path, dataset_path):
    lists = {"train": [f"s{n}" for n in range(8)], "val": ["s8"], "test": ["s9", "s10", "s11"]}
    (split_file := tmp_path / "split.json").write_text(json.dumps(lists))
    plan = plan_pinned_model(dataset_path, FIRST_RELEASE_LISTED_DIGEST, split_file=split_file)
    assert [entry.id for entry in plan.data.scored] == ["cup-s9", "pan-s10", "pan-s11"]


@pytest.mark.parametrize(
    ("dataset", "expected"), [("furniture", "983e3aa33ca7"), ("synthetic", "612d56b2de34")]
)
def test_built_in_data_sets_keep_their_digests(dataset, expected):
    assert plan_data(dataset).split_digest == expected
