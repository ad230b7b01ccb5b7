"""The declared dependencies, and the command-line behaviour that older versions of typer break."""

import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from helpers import ROOT
from reconbench.cli import app
from reconbench.planning.jobs import Job

PIP_NAMES = {"matplotlib-base": "matplotlib", "pytorch-cpu": "torch"}  # by conda name


def parse_specifiers(lines):
    """Return the version specifier of each requirement, by its canonical pip name."""
    requirements = [Requirement(line) for line in lines]
    return {
        canonicalize_name(PIP_NAMES.get(requirement.name, requirement.name)): requirement.specifier
        for requirement in requirements
    }


@pytest.fixture
def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return parse_specifiers(project["dependencies"] + project["optional-dependencies"]["slurm"])


@pytest.mark.parametrize("name", ["cpu", "cuda", "minkowski"])
def test_conda_environment_has_declared_floors(declared, name):
    *conda, pip = yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())["dependencies"]
    actual = parse_specifiers(line for line in conda + pip["pip"] if ">=" in line)
    assert actual == {package: declared[package] for package in actual}


def test_every_dependency_is_pinned_to_allowed_version(declared):
    lines = (ROOT / "envs/pins.txt").read_text().splitlines()
    pins = parse_specifiers(line for line in lines if not line.startswith("#"))
    for package, specifier in declared.items():
        (pin,) = pins[package]
        assert pin.version in specifier, package


@pytest.mark.parametrize("command", [[], ["score"], ["clean"]])
def test_help_prints_usage(command):
    result = CliRunner().invoke(app, [*command, "--help"])
    assert result.exit_code == 0 and "Usage:" in result.output


def test_missing_argument_is_usage_error():
    result = CliRunner().invoke(app, ["score"])
    assert result.exit_code == 2 and "Missing argument" in result.output


@pytest.mark.parametrize(("answer", "is_kept"), [("\n", True), ("y\n", False)])
def test_clean_asks_before_deleting(tmp_path, monkeypatch, answer, is_kept):
    monkeypatch.chdir(tmp_path)
    (job := Job("pin", "unused", {})).write_spec()
    job.output.touch()
    result = CliRunner().invoke(app, ["clean", "preset=smoke", "methods=[truth]"], input=answer)
    assert result.exit_code == 0 and "[y/N]" in result.output
    assert job.output.exists() == is_kept
