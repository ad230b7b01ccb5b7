"""`python -m benchmarks [NAME …]` writes results/benchmarks.csv and results/commands.csv."""

import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.errors import UserError
from reconbench.machine import JOB_ENVIRONMENT, processor

NAMES = ("prepare", "train_step", "time_to_quality", "extract", "score", "sparse_conv")
TABLE, COMMANDS = Path("results/benchmarks.csv"), Path("results/commands.csv")


def main(names: list[str]) -> None:
    if unknown := set(names) - {*NAMES, "commands"}:
        raise UserError(f"no benchmark is named {min(unknown)}: {', '.join(NAMES)}, commands")
    if "commands" in names:  # first, since they choose their own threads
        timings = importlib.import_module("benchmarks.commands").lines()
        write_csv(COMMANDS, table := pd.DataFrame(timings))
        print(table.to_string(index=False, float_format="{:.2f}".format))
    os.environ.update(JOB_ENVIRONMENT, IGL_NUM_THREADS="1")  # both sides get one thread
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it would hold a baseline to an older kernel
    lines = []
    for name in filter(names.__contains__, NAMES):
        for line in _measure(name):
            lines.append(line)
            write_csv(TABLE, pd.DataFrame(lines))
    if wrong := [f"{line['name']} ({line['case']})" for line in lines if not line["agrees"]]:
        raise UserError(f"the two sides disagree in {', '.join(wrong)}")


def _measure(name: str) -> Iterator[dict[str, object]]:
    module = importlib.import_module(f"benchmarks.{name}")
    try:
        cases = list(module.cases())
    except UserError as error:
        print(f"{name} is left out: {error}", file=sys.stderr)
        return
    for case in cases:
        theirs, ours = case.baseline(), case.ours()
        speedup, difference = theirs.seconds / ours.seconds, case.differ(theirs.answer, ours.answer)
        print(
            f"{name}, {case.title}: {theirs.seconds:.3g} s against {ours.seconds:.3g} s, "
            f"{speedup:.1f}× (target {module.TARGET}×); they differ by {difference:.2g}",
            flush=True,
        )
        yield {
            "name": name,
            "case": case.title,
            "baseline_seconds": theirs.seconds,
            "seconds": ours.seconds,
            "speedup": speedup,
            "target": module.TARGET,
            "baseline_peak_memory_mb": theirs.peak_memory_mb,
            "peak_memory_mb": ours.peak_memory_mb,
            "difference": difference,
            "tolerance": case.tolerance,
            "agrees": difference <= case.tolerance,
            "compared": case.compared,
            "processor": processor(),
        }


if __name__ == "__main__":
    try:
        main(sys.argv[1:] or [*NAMES, "commands"])
    except UserError as error:
        sys.exit(f"benchmarks: {error}")
