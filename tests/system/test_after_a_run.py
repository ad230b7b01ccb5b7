"""The report and `reconbench clean`, in a folder that has seen two runs."""

import re
import shutil
import subprocess
import sys

import pytest

from helpers import jobs_run, snakemake

TABLE = "results/table1.csv"
ROWS = ["methods=[gin,onet,disn,gin-no-pamsf]"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for config in (["methods=[onet]", "budget=0.2"], ROWS):
        jobs_run(snakemake(folder, TABLE, config=config))
    return folder


def test_the_report_covers_what_is_built_and_trains_nothing(folder):
    jobs = jobs_run(snakemake(folder, "results/report.html", config=ROWS))
    assert jobs == ["claims claims", "report report"]
    page = (folder / "results/report.html").read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["claims", "table1", "repeating"]
    assert "gin beats onet on novel classes" in page and "point-aligned features help" not in page


def test_clean_asks_first_and_deletes_only_what_the_settings_and_results_do_not_use(folder):
    def clean(answer):
        command = [sys.executable, "-m", "reconbench", "clean", "preset=smoke", "methods=[gin]"]
        return subprocess.run(command, cwd=folder, input=answer, capture_output=True, text=True)

    def trained():
        return {each.name for each in folder.glob("work/train/*")}

    before, declined = trained(), clean("\n")
    assert "Delete the" in declined.stdout and trained() == before
    assert "Freed" in clean("y\n").stdout
    gone = before - trained()
    assert any(name.startswith("onet") and name in declined.stdout for name in gone)
    assert jobs_run(snakemake(folder, "results/report.html", config=ROWS)) == []

    shutil.rmtree(folder / "results")
    clean("y\n")
    assert not any(name.startswith("disn") for name in trained())
    jobs = jobs_run(snakemake(folder, TABLE, config=["methods=[gin]"]))
    assert {job.split()[0] for job in jobs} <= {"aggregate", "gallery"}
