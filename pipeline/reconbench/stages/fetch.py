"""Fetch a data set into the user's cache, and write its credits."""

from pathlib import Path

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.source import source_named
from reconbench.stages.runner import Running


def run(job: Running, dataset: str, place: Path | None) -> None:
    write_csv(job.output, pd.DataFrame(source_named(dataset).fetch(place, job.progress)))
