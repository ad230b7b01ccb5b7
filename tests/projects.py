"""A user's project directory, and `reconbench` as the user would type it there."""

import numpy as np
import trimesh

from helpers import run

TABLE = "results/table1.csv"
BASE_SETTINGS = ("preset=smoke", "dataset=meshes", "methods=onet")


def write_meshes(directory, count=12):
    """Write `count` distinct shapes, each of three boxes, as s0.obj, s1.obj and so on."""
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(count):
        boxes = [trimesh.creation.box(rng.uniform(0.2, 1, 3)) for _ in range(3)]
        boxes = [box.apply_translation(rng.uniform(-0.3, 0.3, 3)) for box in boxes]
        trimesh.util.concatenate(boxes).export(directory / f"s{index}.obj")


def make_run_command(*arguments, settings=()):
    """Return the words after `python -m`. Later `settings` override `BASE_SETTINGS`."""
    options = ["--cores", "1", "--config", *BASE_SETTINGS, *settings]
    return ["reconbench", "run", *(arguments or [TABLE]), *options]


def run_workflow(directory, *arguments, settings=(), **environment):
    return run(*make_run_command(*arguments, settings=settings), cwd=directory, **environment)
