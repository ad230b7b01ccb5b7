"""Which directories of a data set are classes, splits or no data at all."""

import os
import sys

import pandas as pd
import pytest

from dataset_helpers import make_config, plan_data, write_flat_dataset, write_shapes
from helpers import run_in_process
from reconbench.data.checksums import files_in


def list_names(*directories, shape_count=5):
    return [f"{name}/{number}.obj" for name in directories for number in range(shape_count)]


def test_output_of_another_run_is_not_data(tmp_path):
    dataset_path = write_flat_dataset(tmp_path / "meshes")
    expected = plan_data(dataset_path).splits
    (project_directory := dataset_path / "run1").mkdir()
    results = run_in_process(project_directory, make_config(dataset_path), "table1.csv")
    assert plan_data(dataset_path).splits == expected
    # Predictions can still be read from there when the user names them.
    test_names = [f"truth/{name}.ply" for name, split in expected.items() if split == "test"]
    assert list(files_in(results / "meshes/image")) == test_names


def test_classes_named_work_and_results_are_data(tmp_path, monkeypatch):
    dataset_path = write_shapes(tmp_path / "meshes", list_names("results", "toy", "work"))
    monkeypatch.chdir(dataset_path)
    assert {e.category for e in plan_data(dataset_path).entries} == {"results", "toy", "work"}


def test_train_beside_other_classes_is_a_class(tmp_path):
    dataset_path = write_shapes(tmp_path / "meshes", list_names("bus", "car", "train", "van"))
    data = plan_data(dataset_path, novel_classes="train")
    assert [e.file for e in data.entries if e.role == "novel"] == list_names("train")


@pytest.mark.parametrize(
    "expected",
    [
        {"train/train": ("train", "train"), "train/test": ("train", "test"), "bus": ("bus", None)},
        {"train/train": ("train", "train"), "test/train": ("train", "test")},
        {"bus": ("bus", None), "test/bus": ("bus", "test")},
        {"train": ("unlabelled", "train"), "test": ("unlabelled", "test")},
    ],
)
def test_split_directories_are_told_from_classes(tmp_path, expected):
    dataset_path = write_shapes(tmp_path / "meshes", list_names(*expected, shape_count=8))
    entries = plan_data(dataset_path, novel_classes=[]).entries
    assert {e.file.rpartition("/")[0]: (e.category, e.split) for e in entries} == expected


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses names that are not UTF-8")
def test_names_with_control_characters_or_latin1_bytes_work(tmp_path):
    latin1_name = os.fsdecode(b"caf\xe9")
    dataset_path = write_shapes(
        tmp_path / latin1_name, list_names("a\rb", latin1_name, shape_count=6)
    )
    (dataset_path / "a\rb" / f"{latin1_name}.obj").touch()
    config = make_config(dataset_path, novel_classes=[])
    results = run_in_process(tmp_path, config, "table1.csv")
    classes = pd.read_csv(results / "scores/table1_classes.csv")["category"]
    assert set(classes) == {r"a\rb", r"caf\xe9"}
    (cause,) = pd.read_csv(results / "data/skipped.csv")["cause"]
    assert r"a\rb/caf\xe9.obj: the file is empty" in cause


def test_unwritable_cache_does_not_stop_planning(tmp_path, monkeypatch):
    dataset_path = write_flat_dataset(tmp_path / "meshes")
    expected = plan_data(dataset_path).split_digest
    (tmp_path / "file").touch()  # under which not even root can write
    monkeypatch.setenv("RECONBENCH_CACHE", str(tmp_path / "file/cache"))
    assert plan_data(dataset_path).split_digest == expected
