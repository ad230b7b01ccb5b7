"""Each command as users call it, start-up included, on small and large inputs."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import inputs
from reconbench.geometry.cameras import Camera, turn
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.render import Light, render
from reconbench.geometry.solid import solidify

MODELS = ("image/gin", "voxels32/curriculum", "points3000/curriculum")
MANY, PATIENCE_SECONDS = 1000, 10
COMMANDS = """
--help
inspect box.obj
inspect scan.ply
score piece.ply solid.ply
score box.obj box.obj
score scan.ply scan.ply
score boxes boxes
reconstruct gin picture.png -o out.ply
reconstruct gin photo.jpg -o out.ply
reconstruct voxels32 voxels.npy -o out.ply
reconstruct points3000 300-points.xyz -o out.ply
reconstruct points3000 1000000-points.xyz -o out.ply
reconstruct gin pictures -o out
"""


def lines() -> Iterator[dict[str, object]]:
    targets = [f"models/{model}.safetensors" for model in MODELS]
    jobs = inputs.built(lambda plan: [plan.targets[each][each].job for each in targets])
    with tempfile.TemporaryDirectory() as name:
        _write_inputs(folder := Path(name))
        for link, job in zip(("gin", "voxels32", "points3000"), jobs, strict=True):
            (folder / link).symlink_to(job.output.absolute())
        for command in COMMANDS.strip().splitlines():
            runs = [_seconds(command, folder)]
            if runs[0] < PATIENCE_SECONDS:  # the first may have compiled kernels
                runs = [_seconds(command, folder) for _ in range(3)]
            yield {"command": f"reconbench {command}", "seconds": statistics.median(runs)}


def _seconds(command: str, folder: Path) -> float:
    started, words = time.perf_counter(), [sys.executable, "-m", "reconbench", *command.split()]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def _write_inputs(folder: Path) -> None:
    random, (piece,), box = np.random.default_rng(0), inputs.pieces(1), inputs.box()
    solid = solidify(piece, 128)
    meshes = {"box.obj": box, "scan.ply": inputs.scan(), "piece.ply": piece}
    for name, mesh in (meshes | {"solid.ply": solid.mesh()}).items():
        write_mesh(folder / name, mesh)
    for count in (300, 10**6):
        np.savetxt(folder / f"{count}-points.xyz", piece.sample(count, random).points, "%.6f")
    np.save(folder / "voxels.npy", solid.voxels(32))
    (folder / "pictures").mkdir()
    for number in range(MANY):
        posed = piece.rotated(turn(number * 360 / MANY, 20))
        picture = Image.fromarray(render(posed, Camera(64), Light()).image)
        picture.save(folder / f"pictures/{number}.png")
        write_mesh(folder / f"boxes/{number}.ply", box.rotated(turn(number, 20)))
    picture.save(folder / "picture.png")
    picture.resize((4000, 4000)).save(folder / "photo.jpg")
