"""Slow tests of the whole product, most of which need other programs: `make test-system`."""

import shutil

import pytest

from helpers import FEW_ROWS, snakemake
from projects import run_workflow, write_meshes


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The results of a local run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("unbroken")
    done = snakemake(folder, "results/table1.csv", config=FEW_ROWS, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stdout
    return folder / "results"


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    """A GPU does not repeat to the byte."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """A project in which table 1 was built for ONet, on twelve meshes."""
    directory = tmp_path_factory.mktemp("finished")
    write_meshes(directory / "meshes")
    process = run_workflow(directory, CUDA_VISIBLE_DEVICES="")
    assert process.returncode == 0, process.stdout
    return directory


@pytest.fixture
def project(finished_project, tmp_path):
    """A copy of `finished_project`, which the test may change."""
    return shutil.copytree(finished_project, tmp_path / "project", symlinks=True)
