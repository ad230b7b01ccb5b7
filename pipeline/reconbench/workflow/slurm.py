"""Makes Snakemake's SLURM plugin notice every way in which a job can end.

Version 2.8 of the plugin waits forever for a job in three cases: its state is PREEMPTED, `sacct`
reports it as "CANCELLED by <uid>", or SLURM has purged it after `MinJobAge` seconds. No setting
avoids all three, so the states are corrected before the plugin reads them.
"""

import shlex
import sys
import time
from collections.abc import AsyncIterator
from functools import cache
from pathlib import Path
from typing import Any

PLUGIN_MODULE = "snakemake_executor_plugin_slurm"


@cache
def patch_slurm_plugin() -> None:
    """Wrap the plugin's status query, if the plugin is installed."""
    plugin: Any = sys.modules.get(PLUGIN_MODULE)  # Snakemake has imported every installed plugin
    if plugin is None:
        return
    query = _StatusQuery(plugin.query_job_status)
    check_active_jobs = plugin.Executor.check_active_jobs

    def check_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        query.executor, query.active_jobs = executor, active_jobs
        return check_active_jobs(executor, active_jobs)

    plugin.Executor.check_active_jobs = check_jobs
    plugin.query_job_status = query


class _StatusQuery:
    """Replaces the plugin's `query_job_status`, which returns states by job ID and a duration."""

    def __init__(self, run_query: Any) -> None:
        self.run_query = run_query
        self.executor: Any = None
        self.active_jobs: list[Any] = []
        self.unlisted_since: dict[str, float] = {}

    async def __call__(self, command: str, logger: Any) -> tuple[dict[str, str], float]:
        started = time.monotonic()
        reported, _ = await self.run_query(command, logger)
        # `sacct` also reports PREEMPTED for the earlier attempt of a job that SLURM has requeued.
        states = {
            job_id: state.partition(" ")[0]
            for job_id, state in (reported or {}).items()
            if state != "PREEMPTED"
        }
        if unknown_jobs := [job for job in self.active_jobs if job.external_jobid not in states]:
            states |= await self._query_controller(unknown_jobs, logger)
        return states, time.monotonic() - started

    async def _query_controller(self, jobs: list[Any], logger: Any) -> dict[str, str]:
        """Return the states of `jobs` from `squeue`, which lists every job that has not ended."""
        command = ["squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T"]
        command += ["--name", self.executor.run_uuid]
        if clusters := self.executor._submitted_job_clusters:
            command += ["--clusters", ",".join(sorted(clusters))]
        listed, _ = await self.run_query(shlex.join(command), logger)
        if listed is None:  # the controller is down, which says nothing about the jobs
            return {}
        states = {}
        for job in jobs:
            if state := listed.get(job.external_jobid):
                self.unlisted_since.pop(job.external_jobid, None)
            else:
                state = self._infer_final_state(job)
            # A requeued job is PENDING again, so PREEMPTED is final here.
            states[job.external_jobid] = "CANCELLED" if state == "PREEMPTED" else state
        return states

    def _infer_final_state(self, job: Any) -> str:
        """Return the state of a purged job from its outputs, which are written atomically."""
        if all(Path(output).exists() for output in job.job.output):
            return "COMPLETED"
        # A shared file system may show the output late, and Snakemake deletes a failed job's.
        since = self.unlisted_since.setdefault(job.external_jobid, time.monotonic())
        latency_seconds = self.executor.workflow.execution_settings.latency_wait
        return "FAILED" if time.monotonic() - since >= latency_seconds else "COMPLETING"
