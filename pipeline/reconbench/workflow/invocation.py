"""One run of Snakemake, from its lock and its record to the closing summary."""

import atexit
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil
from filelock import FileLock, Timeout
from rich.console import Console

from reconbench import __version__
from reconbench.errors import UserError
from reconbench.files import check_file_locks
from reconbench.interrupts import disable_keyboard_interrupt, enable_keyboard_interrupt
from reconbench.planning.code import code_digest, modules
from reconbench.planning.jobs import OUTPUTS, Job
from reconbench.planning.plan import Plan
from reconbench.records import (
    INVOCATION_VARIABLE,
    OUT_OF_TIME,
    PARENT,
    RECORDS,
    RUN_LOCK,
    RecordWriter,
    is_locked,
    new_invocation,
)
from reconbench.reporting.durations import duration
from reconbench.reporting.replay import is_replay_needed
from reconbench.reporting.terminal import Monitor
from reconbench.reporting.tracking_uri import find_local_store
from reconbench.stages.publish import RESULTS, back_up_modified_target, is_current
from reconbench.workflow.rules import is_conda_enabled
from reconbench.workflow.slurm import patch_slurm_plugin

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def refuse(message: str) -> NoReturn:
    """Snakemake would wrap any exception in a traceback."""
    console.print(f"reconbench: {message}", style="red")
    os._exit(2)


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        refuse(str(error))


def check_gpus(workflow: Any, gpu_count: int) -> None:
    """Refuse to start if the jobs would run with this machine's PyTorch and find too few GPUs."""
    if gpu_count and workflow.local_exec and not is_conda_enabled(workflow):
        from reconbench.training.gpu_checks import require_gpus

        require_gpus(gpu_count)


class Invocation:
    def __init__(self, workflow: Any, plan: Plan) -> None:
        self.workflow, self.plan, self.settings = workflow, plan, plan.settings
        self.targets: set[str] = set()  # those that this run was asked for
        self.monitor: Monitor | None = None
        self.status, self.log = "FINISHED", ""
        check_file_locks(RUN_LOCK.parent)
        self.local_store = find_local_store(self.settings.tracking_uri)
        self.is_beside_another = is_locked(RUN_LOCK)
        atexit.register(self._finish, Path.cwd())  # a run with nothing to do calls no handler

    @refusing()
    def start(self) -> None:
        self.lock = FileLock(RUN_LOCK, thread_local=False)
        try:
            self.lock.acquire(timeout=0.5)  # a dry run holds it for a moment
        except Timeout:
            refuse(f"another run is using {Path.cwd()}; wait for it, or use --directory")
        self.is_beside_another = False
        jobs = list(self.workflow.dag.needrun_jobs())
        check_gpus(self.workflow, max((job.resources.get("gpu", 0) for job in jobs), default=0))
        for target in self.targets:
            back_up_modified_target(target, self.plan.files(target))
        name = os.environ[INVOCATION_VARIABLE] = new_invocation()
        self.status = "KILLED"  # until a handler says otherwise
        self.record = RecordWriter(
            RECORDS / name / PARENT,
            stage="invocation",
            name=name,
            arguments=self.settings.model_dump(mode="json", exclude={"tracking_uri"}),
            code_version=f"{__version__}+{code_digest(*modules())}",
            data_digest=self.plan.data.split_digest,
        )
        patch_slurm_plugin()
        _drop_the_usual_rate_limit(self.workflow.scheduler)
        total = sum(job.rule.name in OUTPUTS for job in jobs)
        console.print(f"{self.settings.dataset} at preset {self.settings.preset}: {total} jobs")
        self.monitor = Monitor(RECORDS.absolute() / name, total, console)

        # The monitor takes Snakemake's place on the screen. Its log file still gets everything.
        shown = self.workflow.output_settings
        if not (shown.verbose or shown.printshellcmds):
            for handler in logging.getLogger("snakemake.logging").handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.addFilter(_is_news)
        signal.signal(signal.SIGTERM, _interrupt_jobs)  # Snakemake's would wait for them to finish
        enable_keyboard_interrupt()

    def end(self, status: str, log: list[str]) -> None:
        self.status, self.log = status, " ".join(log)

    def pauses_of(self, job: Job) -> int:
        """How often it has saved its work and stopped at its time limit, in this run."""
        ended = list(self.monitor.ended.values()) if self.monitor else []
        ends = [record.end or {} for record in ended if record.start["key"] == job.key]
        return sum(end.get("error") == OUT_OF_TIME for end in ends)

    @refusing()
    def _finish(self, directory: Path) -> None:
        if self.workflow.dryrun or not (self.monitor or self.targets):
            return
        disable_keyboard_interrupt()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.chdir(directory)  # Snakemake has left it by now
        if self.monitor:
            self.monitor.stop()
            self.record.end(self.status, seconds=time.monotonic() - self.monitor.started)
        if is_replay_needed(uri := self.settings.tracking_uri):
            console.print("Recording in MLflow", style="dim")
            command = [sys.executable, "-m", "reconbench", "track", "--quiet"]
            environment = os.environ | {"RECONBENCH_TRACKING_URI": uri or ""}
            subprocess.run(command, env=environment, check=False)
        if self.status == "FINISHED":
            self._show_results()
        else:
            self._show_failures()

    def _show_results(self) -> None:
        here = self._get_display_path(RESULTS)
        built = [
            t for t in self.plan.targets if t in self.targets and is_current(self.plan.files(t))
        ]
        limits = self.workflow.dag_settings
        stale = self.targets.difference(built)
        if stale and self.monitor and not (limits.until or limits.omit_from):
            # Snakemake stops short if a forced job feeds one that is already done.
            refuse(f"{here / min(stale)} is not up to date yet; run again without forcing jobs")
        for target in built:
            if (text := self.plan.targets[target][target].job.folder / "table.txt").exists():
                console.print(f"\n{here / target}", style="bold")
                console.print(text.read_text(encoding="utf-8"), end="")
        if self.monitor and (seconds := self.monitor.seconds_by_stage()):
            stages = ", ".join(f"{stage} {round(total)}" for stage, total in seconds.items())
            took = duration(time.monotonic() - self.monitor.started)
            console.print(f"\nTook {took}. Seconds in jobs: {stages}.")
        if built:
            made = {re.sub("/.*", "/", name) for t in built for name in self.plan.targets[t]}
            shown = sorted(name for name in made if name.endswith((".html", ".md", ".png", "/")))
            console.print(
                f"\nNext, in {here}: {', '.join(shown or built)}\n"
                f"Curves and costs: {self._describe_mlflow_viewer()}"
            )

    def _describe_mlflow_viewer(self) -> str:
        if not self.local_store:
            return "your MLflow server"
        program = os.path.relpath(Path(sys.executable).with_name("mlflow"), self.workflow.rundir)
        uri = f"sqlite:///{self._get_display_path(self.local_store)}"
        return shlex.join([program, "ui", "--backend-store-uri", uri])

    def _show_failures(self) -> None:
        for record in self.monitor.unfinished() if self.monitor else ():
            cause = (record.end or {}).get("error") or "killed, perhaps for want of memory"
            console.print(f"{record.title}: {cause}", style="red")
        for target in sorted(self.targets):
            if (RESULTS / target).exists() and not is_current(self.plan.files(target)):
                path = self._get_display_path(RESULTS / target)
                console.print(f"{path} was not updated: it is from earlier settings, data or code.")
        console.print("Stopped. Finished work is kept, and the same command carries on from it.")
        if self.status == "FAILED":
            console.print(f"Snakemake's log: {self.log}", style="dim")

    def _get_display_path(self, path: Path) -> Path:
        """Return `path` as seen from the directory in which the command was typed."""
        return path if Path.cwd() == Path(self.workflow.rundir) else path.absolute()


def _interrupt_jobs(signal_number: int, frame: object) -> NoReturn:
    """Handle SIGTERM as Ctrl-C, at which the terminal sends SIGINT to every local job too."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGINT)
    raise KeyboardInterrupt


def _drop_the_usual_rate_limit(scheduler: Any) -> None:
    """We never reach it, and for its sake every job that ends wakes the scheduler once a second
    from then on, which soon takes a good part of a core."""
    if (limit := scheduler.job_rate_limiter) and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None


def _is_news(message: logging.LogRecord) -> bool:
    """A job that fails has said why; Snakemake's account of its exit status adds nothing."""
    repeats = (
        "CalledProcessError",
        "a job execution failed",
        "did not complete successfully",
        "--keep-incomplete mode",
    )
    is_repeat = any(text in message.getMessage() for text in repeats)
    is_repeat |= str(getattr(message, "event", "")) == "job_error"
    return message.levelno >= logging.WARNING and not is_repeat
