"""Split files, and SDFNet's pair of them."""

import json
import shutil

import pytest

from dataset_helpers import (
    plan_data,
    prepare_dataset,
    write_flat_dataset,
    write_shapenet_models,
    write_shapes,
)
from reconbench.errors import UserError

CHAIR, TELEPHONE, CELLPHONE, MUG = "03001627", "04401088", "02992529", "03797390"
SEEN_LISTS = {
    "train": {CHAIR: ["c0", "c1"], TELEPHONE: ["phone"]},
    "val": {CHAIR: ["c2"]},
    "test": {CHAIR: ["c3"]},
}
NOVEL_LISTS = {"test": {MUG: ["m0", "m1", "m2"], CELLPHONE: ["phone"]}}


def write_lists(path, lists):
    path.write_text(json.dumps(lists))
    return path


@pytest.fixture
def shapenet_path(tmp_path):
    models = {CHAIR: ["c0", "c1", "c2", "c3"], MUG: ["m0", "m1", "m2", "m3"], TELEPHONE: ["phone"]}
    path = write_shapenet_models(tmp_path / "shapenet", models)
    shutil.copytree(path / TELEPHONE, path / CELLPHONE)
    return path


@pytest.fixture
def sdfnet_files(tmp_path):
    return [
        write_lists(tmp_path / "data_split.json", SEEN_LISTS),
        write_lists(tmp_path / "data_13_42_split_unseen.json", NOVEL_LISTS),
    ]


def test_sdfnet_split_is_used_exactly(tmp_path, shapenet_path, sdfnet_files):
    data = plan_data(shapenet_path, split_file=sdfnet_files)
    shapes, skipped = prepare_dataset(tmp_path, data)
    assert shapes.groupby("split").apply(lambda table: table.index.tolist()).to_dict() == {
        "train": ["chair-c0", "chair-c1", "telephone-phone"],
        "validation": ["chair-c2"],
        "test": ["cellphone-phone", "chair-c3", "mug-m0", "mug-m1", "mug-m2"],
        "pool": ["mug-m3"],
    }
    assert skipped.empty
    assert "same shape as cellphone-phone" in shapes.loc["telephone-phone", "warnings"]


def test_paper_names_sdfnet_split(shapenet_path, sdfnet_files):
    data = plan_data(shapenet_path, preset="paper", split_file=sdfnet_files)
    assert data.notes[0].startswith("The split is SDFNet's, exactly") and not data.warnings


@pytest.mark.parametrize(("file_count", "overrides"), [(1, {}), (2, {"shapes_per_class": 4})])
def test_paper_says_when_the_split_is_another(shapenet_path, sdfnet_files, file_count, overrides):
    split_files = sdfnet_files[:file_count]
    data = plan_data(shapenet_path, preset="paper", split_file=split_files, **overrides)
    for sentences in (data.notes, data.warnings):
        assert "not SDFNet's published split" in " ".join(sentences)


def test_paper_says_that_other_data_is_not_sdfnet_split():
    assert "not SDFNet's published split" in plan_data("synthetic", preset="paper").warnings[0]


def test_files_that_disagree_are_refused(tmp_path, shapenet_path, sdfnet_files):
    other = write_lists(tmp_path / "other.json", {"test": {CHAIR: ["c0"]}})
    with pytest.raises(UserError, match=r"other\.json: c0 is in two splits: train and test"):
        plan_data(shapenet_path, split_file=[sdfnet_files[0], other])


def test_mistyped_name_is_reported_with_the_shape_left_out(tmp_path):
    lists = {"train": [f"s{n}" for n in range(8)], "val": ["s8"], "test": ["s9", "s1O"]}
    split_file = write_lists(tmp_path / "split.json", lists)
    data = plan_data(write_flat_dataset(tmp_path / "meshes", 11), split_file=split_file)
    assert data.warnings == [
        f"{split_file}: these names match no shape: s1O.",
        "These shapes are left out, as split_file does not list them: s10.",
    ]
    assert "Listed names that match no shape: 1." in data.notes


def test_test_directory_of_a_novel_class_holds_its_test_shapes(tmp_path):
    names = [
        f"{c}/{s}/{n}.off" for c in ("bed", "desk") for s in ("train", "test") for n in range(6)
    ]
    data = plan_data(write_shapes(tmp_path / "meshes", names), novel_classes=["desk"])
    for number in range(6):
        assert [data.splits[f"desk-{s}-{number}"] for s in ("train", "test")] == ["pool", "test"]
