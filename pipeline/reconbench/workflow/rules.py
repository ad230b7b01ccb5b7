"""What the rules need to run a job from its folder alone.

That is all that the Snakefile does on a compute node, where each submitted job reads it twice and
planning again would take longer than most jobs.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.settings.types import DeploymentMethod

from reconbench.files import read_json
from reconbench.machine import JOB_ENVIRONMENT
from reconbench.planning.code import PACKAGE, ROOT
from reconbench.planning.jobs import OUTPUTS

IMPORTABLE = Path("work/importable")
RESOURCES = {"cpus_per_task": "cores", "mem_mb": "memory_mb", "runtime": "minutes", "gpu": "gpus"}


def is_conda_enabled(workflow: Any) -> bool:
    return DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method


class Rules:
    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        # Jobs find the package in a plain clone too.
        paths = [str(ROOT), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
        os.environ.update(JOB_ENVIRONMENT)

    @property
    def uses_conda(self) -> bool:
        return is_conda_enabled(self.workflow)

    def output(self, stage: str) -> str:
        return f"work/{{stage,{stage}}}/{{job}}/{OUTPUTS[stage]}"

    def inputs(self, wildcards: Any) -> list[str]:
        return []  # the submitting host has seen to them

    def resources(self) -> dict[str, Callable[..., int]]:
        def of(name: str) -> Callable[..., int]:
            return lambda wildcards, attempt: self.demand(wildcards, attempt)[name]

        return {resource: of(name) for resource, name in RESOURCES.items()}

    def environment(self, wildcards: Any) -> str | None:
        name = self.uses_conda and self.demand(wildcards)["environment"]
        return str(Path(self.workflow.basedir, f"envs/{name}.yaml")) if name else None

    def command(self, wildcards: Any) -> str:
        python = [sys.executable]
        if self.uses_conda:
            python = ["env", f"PYTHONPATH={_package_alone()}", "python"]
        gpus = self.demand(wildcards)["gpus"]
        module = ["reconbench.stages.torchrun", str(gpus)] if gpus > 1 else ["reconbench.stages"]
        return shlex.join([*python, "-m", *module, str(self.spec(wildcards))])

    def spec(self, wildcards: Any) -> Path:
        return Path("work", wildcards.stage, wildcards.job, "job.json")

    def demand(self, wildcards: Any, attempt: int = 1) -> dict[str, Any]:
        return read_json(self.spec(wildcards))["demand"]


def _package_alone() -> Path:
    """Once installed, it lies among libraries that would hide those of a conda environment."""
    link = IMPORTABLE / PACKAGE
    if link.resolve() != (ROOT / PACKAGE).resolve():
        IMPORTABLE.mkdir(parents=True, exist_ok=True)
        if link.is_dir() and not link.is_symlink():  # a copy of the project followed the link
            shutil.rmtree(link)
        link.unlink(missing_ok=True)
        link.symlink_to(ROOT / PACKAGE)
    return IMPORTABLE
