"""When training has to stop: at a signal, or just before SLURM's time limit."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reconbench.records import OUT_OF_TIME

SIGNALS = (signal.SIGTERM, signal.SIGINT)
MARGIN_SECONDS = 120  # for a last step, its validation and the checkpoint


@contextmanager
def stop_requests() -> Iterator[Callable[[], str]]:
    """Within it a signal interrupts nothing. The function that it gives says why to stop, or ""."""
    received: list[int] = []
    left = seconds_left()
    deadline = time.monotonic() + left - min(MARGIN_SECONDS, left / 4)
    usual = {each: signal.signal(each, lambda got, _: received.append(got)) for each in SIGNALS}
    try:
        yield lambda: "interrupted" if received else OUT_OF_TIME * (time.monotonic() > deadline)
    finally:
        for each, handler in usual.items():
            signal.signal(each, handler)


def seconds_left() -> float:
    """SLURM's own SIGTERM comes too late, since `srun` answers it by killing the job."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return math.inf
    command = ["squeue", "--noheader", "--format=%e", f"--jobs={job}"]
    try:
        end = subprocess.check_output(
            command, env=os.environ | {"SLURM_TIME_FORMAT": "%s"}, timeout=60
        )
        return float(end) - time.time()
    except (OSError, ValueError, subprocess.SubprocessError):  # no limit, or no way to ask
        return math.inf
