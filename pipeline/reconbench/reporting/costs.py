"""What finished jobs cost, and what they ran on."""

from pathlib import Path

import pandas as pd

from reconbench.files import read_json

COLUMNS = ["stage", "name", "seconds", "peak_memory_mb", "device"]


def read_costs(outputs: list[Path]) -> pd.DataFrame:
    lines = []
    for output in outputs:
        cost = output.with_name("cost.json")  # absent if the job was killed just as it finished
        spec = read_json(output.with_name("job.json"))
        lines.append(spec | (read_json(cost) if cost.exists() else {}))
    return pd.DataFrame(lines, columns=[*COLUMNS, "processor", "versions"])
