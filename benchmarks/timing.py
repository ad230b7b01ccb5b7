"""A case, and how each of its two sides is measured."""

import multiprocessing
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from reconbench.machine import peak_memory_mb

ENOUGH_SECONDS, MOST_REPEATS = 6, 9
LONG_SECONDS = 20  # a first run that takes longer counts, since warming up is lost in it

Work = Callable[[], Any]
Side = Callable[[], Work]
"""Loads the inputs, untimed, and returns the work that is timed, which returns its answer."""


class Measured(NamedTuple):
    seconds: float
    peak_memory_mb: int
    answer: Any


@dataclass(frozen=True)
class Case:
    title: str
    baseline: Callable[[], Measured]
    ours: Callable[[], Measured]
    differ: Callable[[Any, Any], float]  # of the baseline's answer and ours
    tolerance: float
    compared: str  # what `differ` gives, in words


def timed(side: Side) -> Measured:
    """In a new process, so that the memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_median_run, side).result()


def _median_run(side: Side) -> Measured:
    # Other work on the machine adds nothing to the CPU time of one thread.
    clock = time.perf_counter if shutil.which("nvidia-smi") else time.process_time
    work, runs = side(), []
    started = clock()
    answer = work()
    if (first := clock() - started) > LONG_SECONDS:
        runs.append(first)
    while sum(runs) < ENOUGH_SECONDS and len(runs) < MOST_REPEATS:
        started = clock()
        work()
        runs.append(clock() - started)
    return Measured(statistics.median(runs), peak_memory_mb(), answer)
