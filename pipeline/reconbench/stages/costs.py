"""List the time, memory and device of every job."""

from pathlib import Path

from reconbench.csv_files import write_csv
from reconbench.reporting.costs import COLUMNS, read_costs
from reconbench.stages.runner import Running


def run(job: Running, jobs: list[Path]) -> None:
    write_csv(job.output, read_costs(jobs)[COLUMNS])
