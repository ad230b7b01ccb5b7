"""The workflow is killed in every stage, and the same command carries on."""

import os
import signal
from contextlib import ExitStack
from functools import partial

import pytest

from helpers import FEW_ROWS, assert_same_results, snakemake, snakemake_command, started, until
from reconbench.records import read_record
from reconbench.training.checkpoints import Checkpoints

TABLE = "results/table1.csv"
STAGES = ["fetch", "prepare", "split", "train", "calibrate", "extract", "score", "aggregate"]
KILLS = {
    "Ctrl-C": lambda process: os.killpg(process.pid, signal.SIGINT),
    "SIGKILL": lambda process: os.killpg(process.pid, signal.SIGKILL),
    "SIGKILL that the job outlives": lambda process: process.kill(),
}


def records(folder, stage):
    return set(folder.glob(f"work/records/*/{stage}-*.jsonl"))


def has_begun(folder, stage, earlier):
    is_past_a_checkpoint = stage != "train" or any(folder.glob("work/train/*/*-previous.pt"))
    return is_past_a_checkpoint and records(folder, stage) - earlier


@pytest.mark.parametrize("kill", KILLS)
def test_killed_in_each_stage_it_ends_with_the_table_of_an_unbroken_run(tmp_path, unbroken, kill):
    folder, log = tmp_path / "run", tmp_path / "log"
    command = snakemake_command(folder, TABLE, config=FEW_ROWS, cores=1)
    with ExitStack() as runs:  # so that jobs may outlive theirs
        for stage in STAGES:
            process = runs.enter_context(started(command, log))
            until(partial(has_begun, folder, stage, records(folder, stage)))
            KILLS[kill](process)
            assert process.wait(timeout=120), stage
            assert "Traceback" not in log.read_text(), log.read_text()
            if stage == "train":
                (path,) = folder.glob("work/train/*/checkpoint.pt")
                saved = Checkpoints(path).load()["step"]
        done = snakemake(folder, TABLE, config=FEW_ROWS)
    assert done.returncode == 0, done.stdout
    assert_same_results(folder / "results", unbroken)
    _, *later = sorted(map(read_record, records(folder, "train")), key=lambda r: r.start["time"])
    assert all(each.metrics[0]["step"] > saved for each in later)
    assert not list(folder.glob("work/*/*/**/.partial-*"))


def test_a_cut_shard_is_named_and_is_made_again_once_deleted(tmp_path, unbroken):
    assert snakemake(tmp_path, TABLE, "--until", "split", config=FEW_ROWS).returncode == 0
    (shard,) = tmp_path.glob("work/prepare/*/shard.h5")
    os.truncate(shard, shard.stat().st_size // 2)
    done = snakemake(tmp_path, TABLE, config=FEW_ROWS)
    assert done.returncode and "Traceback" not in done.stdout and not (tmp_path / TABLE).exists()
    assert f"{shard.relative_to(tmp_path)}: missing or damaged" in done.stdout
    shard.unlink()
    assert snakemake(tmp_path, TABLE, config=FEW_ROWS).returncode == 0
    assert_same_results(tmp_path / "results", unbroken)


def test_a_method_that_diverges_is_named_and_the_others_work_is_kept(tmp_path):
    config = ["methods=[onet,disn]", "method_settings={disn: {schedule: {learning_rate: 1e30}}}"]
    done = snakemake(tmp_path, TABLE, config=config)
    assert done.returncode and "Traceback" not in done.stdout and not (tmp_path / TABLE).exists()
    assert "train disn-seed0: the loss of phase shape became" in done.stdout
    mended = snakemake(tmp_path, TABLE, config=config[:1])
    assert mended.returncode == 0 and "onet-seed0" not in mended.stdout
