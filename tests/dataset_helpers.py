"""Small data sets on disk, and the jobs that prepare them."""

import signal
from pathlib import Path

import pandas as pd
import pytest

from helpers import ROOT, box, joined
from reconbench.geometry.mesh_files import write_mesh
from reconbench.planning.config import read_settings
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.jobs import with_ancestors
from reconbench.stages.runner import run_job

TINY_RECIPE = {"views": 1, "truth_resolution": 16, "surface_samples": 100, "queries": 512}


def make_shape(number):
    """Return a slab with a post at one corner. The first 25 are distinct in any orientation."""
    depth, height = 0.3 + number % 5 * 0.12, 0.35 + number // 5 * 0.12
    return joined(box((0, 0, 0), (1, 0.15, depth)), box((0, 0, 0), (0.3, height, 0.15)))


def write_shapes(directory, names):
    for number, name in enumerate(names):
        write_mesh(directory / name, make_shape(number))
    return directory


def write_flat_dataset(directory, shape_count=10):
    return write_shapes(directory, [f"s{number}.obj" for number in range(shape_count)])


def write_shapenet_models(directory, model_names_by_synset):
    names = [
        f"{synset}/{model}/models/model_normalized.obj"
        for synset, models in model_names_by_synset.items()
        for model in models
    ]
    return write_shapes(directory, names)


def make_config(dataset_path, **overrides):
    defaults = {"preset": "smoke", "prepare": TINY_RECIPE, "methods": ["truth"]}
    return defaults | {"dataset": dataset_path} | overrides


def plan_data(dataset_path, **overrides):
    return DataJobs(read_settings(make_config(dataset_path, **overrides), ROOT))


def run_jobs(project_directory, last_job):
    """Run `last_job` and the jobs before it in this process. Return whether all succeeded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signal, "signal", lambda *_: None)
        patch.chdir(project_directory)
        return all(run_job(job.write_spec()) == 0 for job in with_ancestors([last_job]))


def prepare_dataset(project_directory, data):
    """Return the tables of prepared and of skipped shapes, indexed by id."""
    assert run_jobs(project_directory, data.index)
    return [
        pd.read_csv(Path(project_directory, data.index.folder, name), index_col=0, na_filter=False)
        for name in ("shapes.csv", "skipped.csv")
    ]
