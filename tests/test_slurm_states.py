"""The SLURM plugin's own status loop, run on the output of mock `squeue` and `sacct` commands."""

import asyncio
import contextlib
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from reconbench.workflow.slurm import patch_slurm_plugin

plugin = pytest.importorskip("snakemake_executor_plugin_slurm", reason="run `make slurm`")


@pytest.fixture
def check_job(tmp_path, monkeypatch):
    """A function that returns what the plugin concludes about job 7. None makes a command fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    patch_slurm_plugin()

    def run_status_check(squeue, sacct=None, command="squeue", min_job_age=300, latency_wait=0):
        outputs = {"squeue": squeue, "sacct": sacct, "scontrol": f"MinJobAge = {min_job_age} sec"}
        for name, output in outputs.items():
            body = "exit 1" if output is None else f"echo '{output}'"
            Path(name).write_text(f"#!/bin/sh\n{body}\n")
            Path(name).chmod(0o755)
        executor = MagicMock(
            run_uuid="run",
            status_rate_limiter=contextlib.nullcontext(),
            next_seconds_between_status_checks=5,
            _submitted_job_clusters=set(),
            _preemption_warning=False,
            _status_query_calls=0,
            _status_query_total_seconds=0,
            _status_query_min_seconds=None,
            _status_query_max_seconds=0,
        )
        executor.get_status_command.return_value = command
        executor.workflow.execution_settings.latency_wait = latency_wait
        executor.workflow.executor_settings = plugin.ExecutorSettings(
            init_seconds_before_status_checks=5, keep_successful_logs=True
        )
        job = SimpleNamespace(external_jobid="7", aux={}, job=SimpleNamespace(output=["output"]))

        async def list_active_jobs():
            return [active async for active in plugin.Executor.check_active_jobs(executor, [job])]

        outcomes = {
            "active": asyncio.run(list_active_jobs()),
            "succeeded": executor.report_job_success.called,
            "failed": executor.report_job_error.called,
        }
        (outcome,) = (name for name, is_true in outcomes.items() if is_true)
        return outcome

    return run_status_check


@pytest.mark.parametrize(
    "cluster",
    [
        {"squeue": "7|PREEMPTED"},
        {"squeue": "7|PREEMPTED", "sacct": "7|PREEMPTED", "command": "sacct"},
        {"squeue": None, "sacct": "7|CANCELLED by 1000", "command": "sacct"},
        {"squeue": "7|CANCELLED", "sacct": None, "min_job_age": 2},
        {"squeue": "", "min_job_age": 30},
    ],
    ids=["preempted", "preempted in sacct", "cancelled by user", "no database", "purged"],
)
def test_job_that_ended_without_output_fails(check_job, cluster):
    assert check_job(**cluster) == "failed"


def test_purged_job_with_output_succeeds(check_job):
    Path("output").touch()
    assert check_job(squeue="8|RUNNING", min_job_age=30) == "succeeded"


@pytest.mark.parametrize(
    "cluster",
    [
        {"squeue": "7|RUNNING"},
        {"squeue": None},
        {"squeue": "7|PENDING", "sacct": "7|PREEMPTED", "command": "sacct"},
        {"squeue": "7|PENDING", "sacct": "", "command": "sacct"},
        {"squeue": "", "latency_wait": 3600},
    ],
    ids=["running", "controller down", "requeued", "not yet in sacct", "output may be late"],
)
def test_job_that_may_still_succeed_stays_active(check_job, cluster):
    assert check_job(**cluster) == "active"
