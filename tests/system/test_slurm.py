"""The cluster's profile, on the one-node SLURM of .ci/slurm-sandbox.sh and never on a real one."""

import os
import re
import subprocess
import time

import pytest

from helpers import FEW_ROWS, assert_same_results, needs, snakemake_command, started, until
from reconbench.records import OUT_OF_TIME, read_record

TABLE = "results/table1.csv"


@pytest.fixture(autouse=True)
def sandbox(monkeypatch):
    if os.environ.get("SLURM_CONF") or os.environ.get("RECONBENCH_TEST_ALL"):
        if "ClusterName             = sandbox" in ask(needs("scontrol"), "show", "config"):
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
            return
        assert not os.environ.get("RECONBENCH_TEST_ALL")
    pytest.skip('needs the sandbox: eval "$(.ci/slurm-sandbox.sh up)"')


def ask(*command):
    return subprocess.check_output(command, text=True)


def submitted(folder, *options, config=FEW_ROWS):
    command = snakemake_command(
        folder, TABLE, "--profile", "profiles/slurm", *options, config=config, cores=None
    )
    return started(command, folder.with_name("log"))


def jobs(folder, rule):
    """Those with the keys of this run's, oldest first, as (id, state, memory, time limit)."""
    lines = ask("squeue", "--noheader", "--states=all", "--sort=i", "--format=%i|%T|%m|%l|%k")
    found = [line.split("|") for line in lines.splitlines()]
    comments = {
        f"rule_{rule}_wildcards_{rule}_{each.name}" for each in folder.glob(f"work/{rule}/*")
    }
    return [job[:4] for job in found if job[-1] in comments]


def training(folder):
    records = map(read_record, folder.glob("work/records/*/train-*.jsonl"))
    return sorted(filter(None, records), key=lambda record: record.start["time"])


def cancel_training(folder, attempt):
    """Once that attempt has saved a checkpoint of its own."""
    began = until(lambda: training(folder)[attempt:])[0].start["time"]
    until(lambda: any(p.stat().st_mtime > began for p in folder.glob("work/train/*/checkpoint.pt")))
    ask("scancel", jobs(folder, "train")[-1][0])


def test_a_cancelled_run_gives_the_table_of_a_local_one(tmp_path, unbroken):
    folder, log = tmp_path / "my run", tmp_path / "log"
    with submitted(folder, "--retries", "0") as process:
        cancel_training(folder, 0)
        assert process.wait(timeout=300) and "train onet-seed0" in log.read_text()
    with submitted(folder) as process:
        cancel_training(folder, 1)
        assert process.wait(timeout=900) == 0, log.read_text()
    assert_same_results(folder / "results", unbroken)
    assert training(folder)[-1].metrics[0]["step"] > 8  # the first point of a fresh run's curve
    assert [job[1:] for job in jobs(folder, "train")[-3:]] == [
        ["CANCELLED", "2000M", "3:20:00"],
        ["CANCELLED", "2000M", "3:20:00"],
        ["COMPLETED", "4000M", "6:40:00"],
    ]
    assert jobs(folder, "prepare") and not jobs(folder, "fetch")


def test_training_stops_before_its_time_limit_and_the_retry_carries_on(tmp_path):
    folder = tmp_path / "run"
    config = ["methods=[onet]", "budget=5000", "cluster={most_minutes: 1}"]
    with submitted(folder, config=config) as process:
        try:
            first, second = until(lambda: len(each := training(folder)) > 1 and each, 600)
            assert first.end["error"] == OUT_OF_TIME
            later = until(lambda: read_record(second.path).metrics)
            assert later[0]["step"] > first.metrics[-1]["step"]
            assert [job[2] for job in jobs(folder, "train")[-2:]] == ["2000M", "2000M"]
        finally:
            process.kill()
            time.sleep(1)
            ask("scancel", *(job[0] for job in jobs(folder, "train")[-1:]))


def test_a_job_that_is_given_a_gpu_that_it_cannot_use_fails_at_once(tmp_path):
    folder = tmp_path / "run"
    with submitted(folder, "--retries", "0", config=["methods=[onet]", "gpus=1"]) as process:
        assert process.wait(timeout=300)
    assert "train onet-seed0: this run needs 1 GPU" in (tmp_path / "log").read_text()
    assert re.search(
        r"TresPerJob=\S*gpu.1", ask("scontrol", "show", "job", jobs(folder, "train")[-1][0])
    )
