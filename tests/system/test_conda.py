"""The jobs in the environments of envs/."""

import json
import subprocess

import pandas as pd
import pytest

from helpers import FEW_ROWS, ROOT, needs, snakemake


def test_jobs_run_in_the_cpu_environment(tmp_path, unbroken):
    needs("conda")
    targets = "results/table1.csv", "results/report.html"
    done = snakemake(tmp_path, *targets, "--sdm", "conda", config=FEW_ROWS)
    assert done.returncode == 0, done.stdout
    (cost,) = tmp_path.glob("work/train/*/cost.json")
    assert json.loads(cost.read_text())["versions"]["python"].startswith("3.12.")
    ours, local = (
        pd.read_csv(f / "table1.csv", index_col=0) for f in (tmp_path / "results", unbroken)
    )
    assert ours["novel_cd"].tolist() == pytest.approx(local["novel_cd"].tolist(), rel=0.2)


@pytest.mark.parametrize("name", ["cuda", "minkowski"])
def test_the_other_environments_resolve(tmp_path, name):
    options = ["--file", ROOT / f"envs/{name}.yaml", "--prefix", tmp_path / name]
    solved = subprocess.check_output([needs("conda"), "env", "create", "--dry-run", *options])
    assert b"::numba" in solved
