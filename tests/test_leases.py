"""Leases on fake GPUs."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from helpers import ROOT
from reconbench.errors import UserError
from reconbench.training import leases

# Stands in for PyTorch, which takes longer to import than all of this takes to run.
JOB = """
import os, sys, time, types
cuda = types.SimpleNamespace(
    is_available=lambda: True,
    device_count=lambda: 2,
    get_device_properties=lambda number: types.SimpleNamespace(uuid=f"gpu{number}"),
)
sys.modules["torch"] = types.SimpleNamespace(cuda=cuda, device=None)
from reconbench.training.leases import lease_gpus

numbers = lease_gpus(None, int(sys.argv[1]), lambda *_: None)
for number in numbers:
    os.mkdir(f"using-{number}")  # fails if another job has it
print(*numbers, flush=True)
time.sleep(float(sys.argv[2]))
for number in numbers:
    os.rmdir(f"using-{number}")
"""


@pytest.fixture(autouse=True)
def no_scheduler(monkeypatch):
    for name in ("SLURM_JOB_ID", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "pipeline"))


@pytest.fixture(autouse=True)
def released_leases():
    yield
    while leases.HELD:
        leases.HELD.pop().close()


def job(folder, count, seconds):
    command = [sys.executable, "-c", JOB, str(count), str(seconds)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def with_gpus(monkeypatch, count, **more):
    properties = {"get_device_properties": lambda number: SimpleNamespace(uuid=f"gpu{number}")}
    fake = SimpleNamespace(is_available=lambda: count > 0, device_count=lambda: count)
    vars(fake).update(properties | {"init": lambda: None} | more)
    monkeypatch.setattr(torch, "cuda", fake)


def test_six_jobs_on_two_gpus_never_share_one_though_some_need_both(tmp_path):
    counts = [1, 2, 1, 1, 2, 1]
    jobs = [job(tmp_path, count, 0.2) for count in counts]
    assert [len(each.communicate(timeout=120)[0].split()) for each in jobs] == counts
    assert [each.returncode for each in jobs] == [0] * 6


def test_a_killed_job_frees_its_own_gpu(tmp_path):
    holders = [job(tmp_path, 1, 600) for _ in range(2)]
    try:
        numbers = [each.stdout.readline().strip() for each in holders]
        waiting = job(tmp_path, 1, 0)
        (tmp_path / f"using-{numbers[1]}").rmdir()
        holders[1].kill()
        assert sorted(numbers) == ["0", "1"]
        assert waiting.communicate(timeout=120)[0].strip() == numbers[1]
    finally:
        for each in holders:
            each.kill()
            each.communicate()


@pytest.mark.parametrize(
    ("setting", "environment", "found", "expected"),
    [
        (None, {}, 0, []),
        (None, {}, 2, [0]),
        (0, {"CUDA_VISIBLE_DEVICES": "0"}, 1, []),
        (None, {"SLURM_JOB_ID": "7"}, 2, []),
        (None, {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "1"}, 1, [0]),
        (None, {"CUDA_VISIBLE_DEVICES": ""}, 0, []),
        (None, {"CUDA_VISIBLE_DEVICES": "0"}, 0, None),
        (None, {"SLURM_JOB_ID": "7", "SLURM_STEP_GPUS": "3"}, 0, None),
        (1, {}, 0, None),
    ],
)
def test_a_job_uses_the_gpu_that_it_was_given_or_fails(
    monkeypatch, setting, environment, found, expected
):
    with_gpus(monkeypatch, found)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    if expected is None:
        with pytest.raises(UserError, match=r"needs 1 GPU, but PyTorch .* can use 0.*gpus=0"):
            leases.lease_gpus(setting, 1, print)
    else:
        assert leases.lease_gpus(setting, 1, print) == expected


def test_lease_works_with_an_unwritable_cache(monkeypatch, tmp_path):
    with_gpus(monkeypatch, 2)
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    monkeypatch.setenv("RECONBENCH_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert [leases.lease_gpus(1, 1, print) for _ in range(2)] == [[0], [1]]


def test_a_gpu_that_is_listed_but_does_not_work_is_refused(monkeypatch):
    def fail(device):
        raise RuntimeError("CUDA error: no kernel image is available\nand a page of advice")

    with_gpus(monkeypatch, 1, set_device=fail)
    with pytest.raises(UserError, match=r"GPU 0 cannot be used \(.*is available\)"):
        leases.proven_gpu(0)
