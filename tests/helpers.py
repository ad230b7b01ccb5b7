"""Shapes with known answers, and short cuts through the pipeline."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

from reconbench.data import synthetic
from reconbench.data.batches import Batches
from reconbench.data.prepare import prepare_shape
from reconbench.data.recipe import Recipe
from reconbench.data.scenes.furnished import furnish
from reconbench.data.shards import ShardWriter
from reconbench.data.store import Shape, Store
from reconbench.geometry.cameras import Camera
from reconbench.geometry.mesh import Mesh
from reconbench.methods import module_of
from reconbench.methods.base import LoopSettings
from reconbench.planning.config import read_settings
from reconbench.planning.experiments import ROWS, Row
from reconbench.planning.jobs import Job
from reconbench.planning.plan import REPORT, Plan
from reconbench.planning.report import add_report
from reconbench.stages.publish import publish
from reconbench.stages.runner import run_job
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.loop import Trainer
from reconbench.training.model_files import build

ROOT = Path(__file__).parents[1]
FEW_ROWS = ["methods=[onet,truth]", "budget=20", "checkpoint_seconds=1"]
RECIPE = Recipe(truth_resolution=48, surface_samples=3000, queries=2048, views=2, image_size=32)


def of_trimesh(shape):
    return Mesh(np.array(shape.vertices), np.array(shape.faces))


def box(low, high):
    return of_trimesh(trimesh.creation.box(bounds=[low, high]))


def sphere(radius, subdivisions=4):
    return of_trimesh(trimesh.creation.icosphere(subdivisions, radius))


def joined(*parts):
    return of_trimesh(trimesh.util.concatenate([as_trimesh(part) for part in parts]))


def as_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def box_distance(points, low, high):
    """The exact signed distance to a box."""
    beyond = np.maximum(np.subtract(low, points), np.subtract(points, high))
    return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0)


def prepared_store(folder, meshes, recipe=RECIPE):
    """`meshes` maps each name to a mesh and its split."""
    folder.mkdir(exist_ok=True)
    path, shapes = folder / "shard.h5", []
    shard = ShardWriter(path, recipe.model_dump_json())
    for row, (name, (mesh, split)) in enumerate(meshes.items()):
        solid, arrays = prepare_shape(name, mesh, recipe)
        shard.add(name, arrays, vars(solid), "")
        shapes.append(Shape(name, name.split("-")[0], name, "seen", split, str(path), row))
    shard.close()
    store = Store(shapes, recipe, "digest")
    store.save(folder / "index.json")
    return store


def model_of(name, preset="smoke", size=RECIPE.image_size, **overrides):
    row = ROWS.get(name, Row(name, name))
    settings = read_settings({"preset": preset}, ROOT).of_row(row, overrides)
    torch.manual_seed(0)
    return build(row.method, settings.model_dump(), Camera(size))


def trainer_of(model, store, folder, **changes):
    arguments = {
        "model": model,
        "training": partial(Batches, store.split("train"), store.recipe),
        "validation": partial(Batches, store.split("train"), store.recipe),
        "settings": LoopSettings(validations=0),
        "budget": 1,
        "seed": 0,
        "device": torch.device("cpu"),
        "checkpoints": Checkpoints(folder / "checkpoint.pt", interval_seconds=1e9),
        "progress": lambda share, note: None,
        "log": lambda step, values: None,
    }
    return Trainer(**arguments | changes)


def run(*arguments, cwd, **environment):
    """A Python module as a command, with both of its output streams in `stdout`."""
    return subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT / "pipeline")} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def mlflow_runs(uri, is_unique=True):
    """A client, and the store's runs by name."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("reconbench").experiment_id])
    named = {each.info.run_name: each for each in runs}
    assert len(named) == len(runs) or not is_unique
    return client, named


no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=no_gpu)]


def real_data(name):
    """Other people's data, which the project does not hold."""
    if not (folder := os.environ.get("RECONBENCH_TEST_DATA")):
        pytest.skip(f"set RECONBENCH_TEST_DATA to a folder that holds {name}/")
    return Path(folder, name)


def furnished_scene(number=1, width=64):
    shapes = [synthetic.load(entry) for entry in synthetic.catalogue()[number::25]]
    return furnish(shapes, width, np.random.default_rng(number))


def run_in_process(folder, config, *targets):
    """The jobs of some targets, or of all, without Snakemake and a process each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signal, "signal", lambda *_: None)
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.chdir(folder)
        plan = Plan(read_settings(config, ROOT))
        for target in targets or [each for each in plan.targets if not each.startswith("export")]:
            if target == REPORT:
                add_report(plan)
            for job in plan.jobs_of([target]):
                assert job.output.exists() or run_job(job.write_spec()) == 0
            publish(target, plan.files(target))
    return folder / "results"


def training_job(store, name, row="onet", budget=0.5, **overrides):
    """A job that trains on `store`, to be run in the current folder."""
    store.save(index := Path("index.json"))
    method, settings = ROWS[row].method, model_of(row, **overrides).settings
    arguments = {"index": index, "method": method, "settings": settings, "budget": budget}
    arguments |= {"loop": LoopSettings(augment=True, validations=1, validation_views=4), "seed": 0}
    arguments |= {"parts": {}, "hub_weights": {}, "own_weights": {}}
    return Job("train", name, arguments, modules=(module_of(method),))


def assert_same_results(ours, theirs):
    for name in ("table1.csv", "scores/table1_shapes.csv", "models/image/onet.safetensors"):
        assert (ours / name).read_bytes() == (theirs / name).read_bytes(), name


def needs(program):
    """Its path. Where every test is meant to run, its absence is a failure."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("RECONBENCH_TEST_ALL") else pytest.skip)(f"needs {program}")
    return path


def until(condition, seconds=300):
    """Its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def snakemake_command(folder, *arguments, config=(), cores="all"):
    """At `smoke`, and after `python -m`."""
    options = ["--cores", cores] if cores else []
    return [
        "snakemake",
        *arguments,
        *options,
        "--directory",
        folder,
        "--config",
        "preset=smoke",
        *config,
    ]


def snakemake(folder, *arguments, config=(), cores="all", **environment):
    return run(
        *snakemake_command(folder, *arguments, config=config, cores=cores), cwd=ROOT, **environment
    )


def jobs_run(done):
    assert done.returncode == 0, done.stdout
    return re.findall(r"^\[\d+/\d+\] +(\w+ \S+)", done.stdout, re.MULTILINE)


@contextmanager
def started(command, log, directory=ROOT):
    """A module in its own process group, as a shell would start it. Ends what is left of it."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, command)],
            cwd=directory,
            env=os.environ | {"PYTHONPATH": str(ROOT / "pipeline")},
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
