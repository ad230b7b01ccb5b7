"""A wheel, and an install from git, each in a fresh environment outside the checkout."""

import os
import subprocess
import sys

import pytest

from helpers import FEW_ROWS, ROOT, assert_same_results, needs

TABLE = "results/table1.csv"


def call(*command, cwd):
    """With nothing of the checkout, or of its environment, in reach."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def repository(tmp_path):
    """The checkout's files as they are now, committed."""
    git, copy = needs("git"), tmp_path / "repository"
    call(git, "init", copy, cwd=tmp_path)
    call(git, "--work-tree", ROOT, "add", "--all", cwd=copy)
    call(
        git, "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "all", cwd=copy
    )
    call(git, "checkout", "--", ".", cwd=copy)
    return copy


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_builds_table_1_in_any_folder(tmp_path, repository, unbroken, route):
    source, tools, project = f"git+file://{repository}", tmp_path / "venv/bin", tmp_path / "project"
    if route == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=tmp_path)
        (source,) = tmp_path.glob("reconbench-*.whl")
    call(sys.executable, "-m", "venv", tools.parent, cwd=tmp_path)
    pins = ["--constraint", ROOT / "envs/pins.txt"]
    call(tools / "pip", "install", "--no-compile", *pins, source, cwd=tmp_path)
    repository.rename(tmp_path / "gone")
    project.mkdir()

    command = [tools / "reconbench", "run", "--cores", "all", TABLE, "results/report.html"]
    if route == "wheel":
        call(tools / "reconbench", "run", "--init", cwd=project)
        config = project / "config.yaml"
        config.write_text(config.read_text().replace("preset: quick", "preset: smoke"))
        assert (project / "profiles/slurm/config.yaml").exists()
        call(*command, "--config", *FEW_ROWS, cwd=project)
    else:
        done = call(*command, "--config", "preset=smoke", *FEW_ROWS, cwd=project)
        assert "reconbench run --init" in done.stderr
    assert_same_results(project / "results", unbroken)
    assert "Turn the meshes" in (project / "results/report.html").read_text()
    bundled = next(tools.parent.glob("lib/*/site-packages/reconbench/bundled"))
    for path in (*ROOT.glob("envs/*"), *ROOT.glob("profiles/*/*")):
        assert (bundled / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
