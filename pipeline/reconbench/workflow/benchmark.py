"""The plan, as the inputs, outputs and parameters of rules."""

import contextlib
import json
import os
import sys
import time
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from reconbench.data import shapenet_download
from reconbench.digests import digest
from reconbench.errors import UserError
from reconbench.files import write_json
from reconbench.layers.sparse import check_engine
from reconbench.planning.checking import merged
from reconbench.planning.command_line import (
    CONFIG_FILES_VARIABLE,
    redact_tracking_uri,
    validate_config_option,
)
from reconbench.planning.config import list_setting_warnings, read_settings
from reconbench.planning.config_files import read_config_files
from reconbench.planning.demands import demand_of, get_training_gpu_count
from reconbench.planning.jobs import Job
from reconbench.planning.plan import REPORT, Plan
from reconbench.planning.report import add_report
from reconbench.stages.job_files import is_finished
from reconbench.stages.publish import RESULTS, is_current, verify_sources
from reconbench.startup import importing
from reconbench.workflow.invocation import Invocation, check_gpus, console, refuse, refusing
from reconbench.workflow.rules import Rules

STAMP = Path("work/publish/out-of-date.json")


class Benchmark(Rules):
    def __init__(self, workflow: Any) -> None:
        super().__init__(workflow)
        self._unfinished: set[Job] = set()  # when Snakemake asked for their inputs
        # Snakemake prints and logs its arguments, and passes them to jobs, which need none.
        sys.argv[:] = map(redact_tracking_uri, sys.argv)
        workflow.config_settings.config_args = []
        with refusing():
            validate_config_option(sys.argv)
            self.settings = read_settings(_read_config(workflow), Path(workflow.rundir))
            if not self.uses_conda:
                check_engine(self.settings.engine)

    @cached_property
    def plan(self) -> Plan:
        """The jobs, planned at first use: only then is it known whether any job will run."""
        with refusing(), importing():
            if self.settings.dataset == "shapenet" and shapenet_download.missing():
                self._fetch_shapenet()
            plan = Plan(self.settings)
        for warning in (*list_setting_warnings(self.settings), *plan.data.warnings):
            console.print(f"warning: {warning}", style="yellow")
        return plan

    @cached_property
    def invocation(self) -> Invocation:
        with refusing():
            return Invocation(self.workflow, self.plan)

    def list_all_targets(self, wildcards: Any) -> list[str]:
        with refusing():
            self.plan.require_scenes()
        return [str(RESULTS / target) for target in (*self.plan.tables, REPORT)]

    def list_downloads(self, wildcards: Any) -> list[str]:
        with refusing():
            self.plan.require_scenes()
        jobs = self.plan.jobs.values()
        return [str(job.output) for job in jobs if job.stage.startswith(("fetch", "weights"))]

    def inputs(self, wildcards: Any) -> list[str]:
        job, index = self._job(wildcards), self.plan.data.index
        if job.output.exists():
            return _list_settled_inputs(job.output, job.needs)
        if not is_finished(job.folder):
            self._unfinished.add(job)
        # Shards are read through the index, and one that was deleted has to be made again.
        return _list_required_inputs([*job.needs, *(index.needs if index in job.needs else [])])

    def spec(self, wildcards: Any) -> Path:
        if self.invocation.is_beside_another and (path := super().spec(wildcards)).exists():
            return path  # one of that run's jobs may yet read it
        running = {
            "gpus": get_training_gpu_count(self.settings) or self.settings.gpus,
            "checkpoint_seconds": self.settings.checkpoint_seconds,
        }
        job, demand = self._job(wildcards), self.demand(wildcards)
        with refusing():
            return job.write_spec(running, demand=demand, was_unfinished=job in self._unfinished)

    def demand(self, wildcards: Any, attempt: int = 1) -> dict[str, Any]:
        job = self._job(wildcards)
        pauses = min(self.invocation.pauses_of(job), attempt - 1) if attempt > 1 else 0
        return asdict(demand_of(job, self.plan, attempt - 1 - pauses, pauses))

    def sources(self, wildcards: Any) -> list[str]:
        """The jobs behind a target and, if results/ holds something else, a file from just now."""
        target = wildcards.target
        if target == REPORT and target not in self.plan.targets:
            add_report(self.plan, self._tables_asked_for())
        with refusing():
            self.plan.require_target(target)
            self.invocation.targets.add(target)
            jobs = list({source.job: None for source in self.plan.targets[target].values()})
            verify_sources(str(job.output) for job in jobs if job.output.exists())
            if is_current(self.plan.files(target)):
                return _list_settled_inputs(RESULTS / target, jobs)
            _write_stamp(RESULTS / target)
            return [*_list_required_inputs(jobs), str(STAMP)]

    def listing(self, wildcards: Any) -> str:
        listing = {"target": wildcards.target, "files": self.plan.files(wildcards.target)}
        with refusing():
            write_json(path := Path(f"work/publish/{digest(listing)}.json"), listing)
        return str(path)

    def _tables_asked_for(self) -> list[str]:
        asked = set(map(str, self.workflow.dag_settings.targets)) or {"all"}
        names = {Path(each).name for each in asked}
        return [table for table in self.plan.tables if table in names or "all" in asked]

    def _job(self, wildcards: Any) -> Job:
        folder = Path("work", wildcards.stage, wildcards.job)
        return self.plan.jobs.get(folder) or refuse(
            f"{folder} does not belong to the current settings and code"
        )

    def _fetch_shapenet(self) -> None:
        """Download ShapeNet. It is no job, since jobs are planned from what its files hold."""
        workflow = self.workflow
        if workflow.executor_plugin is None or workflow.dryrun or workflow.touch:  # as for --dag
            raise UserError(
                "ShapeNet has not been downloaded, so its jobs cannot be listed. Run the target "
                f"`download` first, with the same settings. {shapenet_download.ACCESS}"
            )
        if set(workflow.dag_settings.targets) != {"download"}:
            check_gpus(workflow, get_training_gpu_count(self.settings))
        shapenet_download.download()


def _read_config(workflow: Any) -> dict[str, Any]:
    """Merge config.yaml beside the Snakefile, the user's files and the values after --config."""
    user_files = json.loads(os.environ.pop(CONFIG_FILES_VARIABLE, "[]"))
    paths = [Path(workflow.basedir, "config.yaml"), *user_files, *workflow.overwrite_configfiles]
    return merged(read_config_files(map(Path, paths)), dict(workflow.config_settings.config))


def _list_required_inputs(jobs: list[Job]) -> list[str]:
    """Return the outputs of `jobs`, as the inputs of a job that has to run."""
    for job in jobs:
        _reset_future_mtime(job.output)
    return [str(job.output) for job in jobs]


def _list_settled_inputs(output: Path, jobs: list[Job]) -> list[str]:
    """Return the inputs of a finished job, such that only forcing an earlier job reruns it.

    Its key covers its inputs, so neither a missing input nor a newer one says anything.
    """
    inputs = [job.output for job in jobs if job.output.exists()]
    for path in (*inputs, output):
        _reset_future_mtime(path)
    output_mtime = output.stat().st_mtime
    return [ancient(str(p)) if p.stat().st_mtime > output_mtime else str(p) for p in inputs]


def _reset_future_mtime(path: Path) -> None:
    """Date `path` now if it lies ahead: Snakemake deletes outputs that are older than inputs."""
    with contextlib.suppress(FileNotFoundError):
        if path.stat().st_mtime > time.time():
            os.utime(path)


def _write_stamp(target: Path) -> None:
    """Write `STAMP` with new content, and make sure that it is newer than `target`."""
    write_json(STAMP, time.time())
    earlier_time = STAMP.stat().st_mtime - 2  # more than any file system's resolution
    if target.exists() and target.stat().st_mtime > earlier_time:
        os.utime(target, (earlier_time, earlier_time))
