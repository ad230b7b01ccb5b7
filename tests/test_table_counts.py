"""What the tables say about lowered levels and point clouds, and which shapes the gallery shows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from helpers import sphere
from reconbench.csv_files import write_csv
from reconbench.data.store import Shape
from reconbench.data.tasks import Task
from reconbench.geometry.mesh import Mesh
from reconbench.records import RecordWriter
from reconbench.reporting.captions import Context
from reconbench.reporting.gallery import chosen_shapes
from reconbench.reporting.scores import Scored
from reconbench.stages import aggregate, extract, score
from reconbench.stages.predictions import write_predictions
from reconbench.stages.runner import Running

CONTEXT = Context(
    **dict.fromkeys(["title", "note", "data", "split", "split_digest", "preset"], ""),
    protocol="gin",
    changed=[],
    samples=100,
)


def make_job(directory, stage, output_name):
    (directory / stage).mkdir(exist_ok=True)
    return Running(directory / stage / output_name, RecordWriter(directory / f"{stage}.jsonl"))


@pytest.fixture
def shapes(store, tmp_path):
    """Two shapes of the class `a` and one of `b`, listed in `tmp_path / "index.json"`."""
    shapes = [
        replace(shape, category=category)
        for shape, category in zip(store.shapes, "aab", strict=False)
    ]
    replace(store, shapes=shapes).save(tmp_path / "index.json")
    write_csv(tmp_path / "skipped.csv", pd.DataFrame({"id": []}))
    return shapes


def build_table(directory, listing):
    """Score and aggregate one row under a table name with no published figures."""
    index, score_job = directory / "index.json", make_job(directory, "score", "scores.csv")
    score.run(score_job, index, listing, "gin", Task.IMAGE)
    table_job = make_job(directory, "aggregate", "table.csv")
    rows = {"mine": [Scored(seed=0, scores=score_job.output)]}
    aggregate.run(table_job, index, "width", rows, [], CONTEXT)
    return table_job.folder


def test_lowered_levels_are_counted_across_a_resumed_job(shapes, tmp_path, monkeypatch):
    peaks = iter([-1, KeyboardInterrupt, 0.3, -1])  # of each field, whose level is 0

    def make_field(network, shape):
        if (peak := next(peaks)) is KeyboardInterrupt:
            raise KeyboardInterrupt
        return lambda points: peak - np.linalg.norm(points, axis=1)

    loaded = SimpleNamespace(task=Task.IMAGE), SimpleNamespace(level=0)
    monkeypatch.setattr(extract, "load_on_device", lambda *_: loaded)
    monkeypatch.setattr(extract, "field_for", make_field)
    job = make_job(tmp_path, "extract", "shapes.json")
    arguments = tmp_path / "index.json", [shape.id for shape in shapes], tmp_path, 32, 16
    with pytest.raises(KeyboardInterrupt):
        extract.run(job, *arguments)
    extract.run(job, *arguments)

    directory = build_table(tmp_path, job.output)
    assert pd.read_csv(directory / "shapes.csv")["level_lowered"].tolist() == [1, 0, 1]
    assert pd.read_csv(directory / "classes.csv")["levels_lowered"].tolist() == [1, 1]
    table = pd.read_csv(directory / "table.csv")
    assert table.columns[-1] == "levels_lowered" and table["levels_lowered"].tolist() == [2]
    assert "lowered level, over all seeds: mine (2)." in (directory / "table.md").read_text()


def test_a_class_with_a_cloud_has_no_mean_nc_or_iou(shapes, tmp_path):
    mesh, job = sphere(0.3, 2), make_job(tmp_path, "external", "shapes.json")
    write_predictions(job, shapes, [mesh, Mesh.empty().with_vertices(mesh.vertices), mesh])
    classes = pd.read_csv(build_table(tmp_path, job.output) / "classes.csv", index_col="category")
    assert classes.loc["a", ["nc", "iou"]].isna().all()
    assert classes.loc["b", ["nc", "iou"]].notna().all() and classes["cd"].notna().all()


@pytest.mark.parametrize(
    ("seen_classes", "novel_classes", "expected_counts"),
    [
        ("aaa", "", {"a": 3}),
        ("a" * 20, "", {"a": 10}),
        ("a" * 20 + "b", "xx", {"a": 7, "b": 1, "x": 2}),
        ("abcde" * 3, "x" * 9, dict.fromkeys("abcde", 1) | {"x": 5}),
    ],
)
def test_the_gallery_is_filled_when_classes_are_few(seen_classes, novel_classes, expected_counts):
    shapes = [
        Shape(f"{category}{index}", category, "", role, "test", "", 0)
        for role, categories in (("seen", seen_classes), ("novel", novel_classes))
        for index, category in enumerate(categories)
    ]
    chosen = chosen_shapes(shapes)
    assert (
        pd.Series([shape.category for shape in chosen]).value_counts().to_dict() == expected_counts
    )
    assert len({shape.id for shape in chosen}) == len(chosen)
