"""What one job does when it is stopped, runs out of something, or finds a file damaged."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from helpers import ROOT, model_of, run, trainer_of, training_job, until
from reconbench.data.batches import Batches, Needs
from reconbench.errors import BadFileError, UserError
from reconbench.methods.onet import ONet
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan
from reconbench.records import OUT_OF_TIME, RECORDS, SILENT_SECONDS, RecordWriter, read_record
from reconbench.stages.runner import run_job
from reconbench.training import stopping
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.model_files import read_weights
from reconbench.training.reading import loaded
from reconbench.workflow.invocation import Invocation


@pytest.fixture(autouse=True)
def in_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "pipeline"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def attempts():
    return sorted(map(read_record, RECORDS.glob("*/*.jsonl")), key=lambda each: each.start["time"])


def saved_step(job):
    return Checkpoints(job.folder / "checkpoint.pt").load()["step"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_very_step_and_the_retry_ends_as_an_unbroken_run(
    store, monkeypatch, stop
):
    unbroken, job = (training_job(store, name) for name in ("unbroken", "stopped"))
    assert run_job(unbroken.write_spec()) == 0
    losses, usual = [], ONet.loss

    def loss(model, batch):
        if len(losses) == 6:
            signal.raise_signal(stop)
        losses.append(usual(model, batch))
        return losses[-1]

    monkeypatch.setattr(ONet, "loss", loss)
    assert run_job(job.write_spec()) == 1
    assert saved_step(job) == 7 and attempts()[-1].end["status"] == "KILLED"
    assert run_job(job.write_spec()) == 0
    assert attempts()[-1].metrics[0]["step"] == 8
    assert job.output.read_bytes() == unbroken.output.read_bytes()


def test_training_saves_and_stops_near_its_time_limit(store, monkeypatch):
    job = training_job(store, "limited")
    monkeypatch.setattr(stopping, "seconds_left", lambda: 0)
    for step in (1, 2):
        assert run_job(job.write_spec()) == 1
        assert saved_step(job) == step and attempts()[-1].end["error"] == OUT_OF_TIME


def test_running_out_of_gpu_memory_names_the_setting_to_lower(store, monkeypatch, capsys):
    def loss(model, batch):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(ONet, "loss", loss)
    assert run_job(training_job(store, "large").write_spec()) == 1
    assert "lower method_settings.onet.schedule.batch_size (now 4)" in capsys.readouterr().err


def test_a_job_run_by_hand_too_soon_names_the_one_to_run_first(capsys):
    index = Plan(read_settings({"preset": "smoke"}, ROOT)).data.index
    assert run_job(index.write_spec()) == 1
    assert f"run {index.needs[0].folder}/job.json first" in capsys.readouterr().err


def test_weights_that_overflow_in_the_last_step_are_never_saved(store, tmp_path):
    model = model_of("onet", schedule={"steps": 1})
    next(model.parameters()).register_hook(lambda gradient: gradient * torch.inf)
    with pytest.raises(UserError, match="weights of phase shape became nan"):
        trainer_of(model, store, tmp_path).train()


def test_readers_give_the_same_batches_and_a_damaged_shards_own_message(store):
    def read(shapes, readers):
        batches = Batches(shapes, store.recipe, Needs(queries={"near": 9}), 2, (0,), True)
        return list(loaded(batches, range(2, 6), torch.device("cpu"), readers))

    torch.testing.assert_close(read(store.shapes, 2), read(store.shapes, 0), rtol=0, atol=0)
    Path("cut.h5").write_bytes(Path(store.shapes[0].shard).read_bytes()[:5000])
    with pytest.raises(UserError, match=r"^cut\.h5: missing or damaged"):
        read([replace(store.shapes[0], shard="cut.h5")], 1)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, capsys):
    checkpoints = Checkpoints(tmp_path / "checkpoint.pt")
    for step in (1, 2):
        checkpoints.save({"step": step, "weights": torch.zeros(10_000)})
    assert checkpoints.load()["step"] == 2
    with checkpoints.path.open("r+b") as file:  # within the weights, so it would still load
        file.seek(20_000)
        file.write(b"\1")
    assert checkpoints.load()["step"] == 1 and "damaged" in capsys.readouterr().err
    os.truncate(checkpoints.previous, 5000)
    with pytest.raises(BadFileError, match=r"delete it and checkpoint-previous\.pt"):
        checkpoints.load()


@pytest.mark.parametrize("stage", ["prepare", "train"])
def test_a_full_disk_is_named_and_leaves_nothing_half_written(store, stage):
    plan = Plan(read_settings({"preset": "smoke", "shapes_per_class": 4}, ROOT))
    job = plan.data.index.needs[0] if stage == "prepare" else training_job(store, "full")
    spec = job.write_spec({"checkpoint_seconds": 0})
    done = subprocess.run(
        [sys.executable, "-m", "reconbench.stages", spec],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "there is no room to write it" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name for path in job.folder.iterdir()} <= {"job.json", "job.lock"}
    assert run_job(spec) == 0


def test_a_replacement_waits_for_a_job_that_outlived_its_run_and_does_not_repeat_it(store):
    job = training_job(store, "twice", budget=2)
    first = subprocess.Popen([sys.executable, "-m", "reconbench.stages", job.write_spec()])
    until(lambda: list(RECORDS.glob("*/*.jsonl")))
    assert run_job(job.write_spec()) == 0 and job.output.exists()
    assert first.wait() == 0 and len(attempts()) == 1


def test_a_job_on_another_host_counts_as_killed_only_after_a_long_silence(monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "node7")
        (writer := RecordWriter(Path("job.jsonl"))).lock.release()  # as it would seem from here
    assert read_record(writer.path).end is None
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + SILENT_SECONDS + 1)
    assert read_record(writer.path).end["status"] == "KILLED"


@pytest.mark.parametrize(("method", "batch_size"), [("onet", 4), ("voxels32/ifnet", 3)])
def test_two_processes_learn_what_one_does_from_the_same_batches(
    store, tmp_path, method, batch_size
):
    """In float32 and for three steps, since rounding grows from step to step."""
    schedule = {"steps": 3, "batch_size": batch_size, "optimiser": "adam", "learning_rate": 1e-4}
    (tmp_path / "sitecustomize.py").write_text(
        "import torch\ntorch.cpu._is_avx512_bf16_supported = lambda: False\n"
        "from reconbench.training.checkpoints import Checkpoints\n"
        "Checkpoints.delete = lambda self: None\n"
    )
    launchers = {
        "one": ["reconbench.stages"],
        "two": ["reconbench.stages.torchrun", 2],
    }
    jobs = [training_job(store, name, method, schedule=schedule) for name in launchers]
    for job, launcher in zip(jobs, launchers.values(), strict=True):
        spec, paths = job.write_spec({"checkpoint_seconds": 0}), f"{ROOT / 'pipeline'}:{tmp_path}"
        done = run(*launcher, spec, cwd=tmp_path, PYTHONPATH=paths)
        assert done.returncode == 0, done.stdout

    one, two = attempts()
    assert two.end["device"] == "cpu (float32) × 2"
    for ours, theirs in zip(two.metrics, one.metrics, strict=True):
        assert ours["values"] == pytest.approx(theirs["values"], rel=1e-3)
    # Adam's running means are the gradients themselves, which the weights would hide.
    states = (Checkpoints(job.folder / "checkpoint.pt").load()["optimiser"] for job in jobs)
    alone, shared = (torch.cat([mean.flatten() for mean, *_ in state]) for state in states)
    assert (alone - shared).norm() < 0.01 * alone.norm()
    torch.testing.assert_close(*(read_weights(job.output) for job in jobs), atol=1e-3, rtol=1e-3)


def test_sigterm_makes_two_processes_save_and_stop(store):
    job = training_job(store, "team", budget=1000)
    spec = job.write_spec({"checkpoint_seconds": 1e9})
    command = [sys.executable, "-m", "reconbench.stages.torchrun", "2", spec]
    team = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    until(lambda: any("step" in each.read_text() for each in RECORDS.glob("*/[!.]*.progress")))
    team.terminate()
    assert "Traceback" not in team.communicate(timeout=120)[1] and team.returncode == 1
    (record,) = attempts()
    assert record.end["status"] == "KILLED" and saved_step(job) == record.metrics[-1]["step"]


def test_forced_training_starts_afresh(store):
    job = training_job(store, "forced")
    spec = job.write_spec({"checkpoint_seconds": 0})
    assert run_job(spec) == 0 and not list(job.folder.glob("*.pt"))
    job.output.unlink()  # as Snakemake does
    assert run_job(spec) == 0
    first, second = ([line["step"] for line in attempt.metrics] for attempt in attempts())
    assert first == second


def test_training_that_ended_after_its_replacement_was_planned_is_not_repeated(store):
    job = training_job(store, "outlived")
    spec = job.write_spec(was_unfinished=True)
    assert run_job(spec) == 0
    expected = job.output.read_bytes()
    job.output.unlink()  # as Snakemake does before it starts the replacement
    assert run_job(spec) == 0
    assert job.output.read_bytes() == expected and len(attempts()) == 1


def test_waiting_is_not_counted_in_a_jobs_seconds(store, monkeypatch):
    def lease_after_an_hour(*_):
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 3600)
        return []

    monkeypatch.setattr("reconbench.stages.trained.lease_gpus", lease_after_an_hour)
    assert run_job(training_job(store, "queued").write_spec()) == 0
    assert 0 < attempts()[0].end["seconds"] < 3600


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS])
def test_file_system_without_locks_is_explained(monkeypatch, error_number):
    def flock(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr("fcntl.flock", flock)
    Path("work").mkdir()
    Path("work/run.lock").touch()
    with pytest.raises(BadFileError, match="its file system has no locks"):
        Invocation(workflow=None, plan=SimpleNamespace(settings=None))
