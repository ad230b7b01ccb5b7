"""What the benchmarks work on: furniture of the test split, made shapes, and trained models."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
import yaml

from reconbench.data import furniture
from reconbench.data.splits import assign_splits
from reconbench.digests import digest
from reconbench.geometry.mesh import Mesh
from reconbench.planning.config import read_settings
from reconbench.planning.jobs import Job
from reconbench.planning.plan import Plan

ROWS = ["ifnet-published", "ifnet", "curriculum", "gin"]


def pieces(count: int) -> list[Mesh]:
    """Drawn by name."""
    furniture.fetch(None, lambda *_: None)
    splits = assign_splits(entries := furniture.catalogue())
    tested = sorted((e for e in entries if splits[e.id] == "test"), key=lambda e: digest(e.id))
    return [furniture.load(entry).normalised() for entry in tested[:count]]


def box() -> Mesh:
    return of_trimesh(trimesh.creation.box((1, 0.6, 0.4)))


def scan(triangles: int = 2_000_000) -> Mesh:
    """A lumpy ring, closed and finely meshed."""
    side = round((triangles / 2) ** 0.5)
    ring = trimesh.creation.torus(0.35, 0.12, major_sections=side, minor_sections=side)
    lumps = 0.015 * np.sin(25 * ring.vertices[:, [1, 2, 0]])
    return Mesh(ring.vertices + lumps, np.array(ring.faces)).normalised()


def of_trimesh(mesh: trimesh.Trimesh) -> Mesh:
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces))


def built(choose: Callable[[Plan], list[Job]]) -> list[Job]:
    """Jobs of the `quick` preset, run by the workflow unless work/ holds them already."""
    config = yaml.safe_load(Path("config.yaml").read_bytes()) | {"preset": "quick", "methods": ROWS}
    jobs = choose(Plan(read_settings(config, Path.cwd())))
    if missing := [str(job.output) for job in jobs if not job.output.exists()]:
        command = [sys.executable, "-m", "snakemake", *missing, "--cores", "all"]
        rows = f"methods={','.join(ROWS)}"
        subprocess.run([*command, "--config", "preset=quick", rows], check=True)
    return jobs
