"""Gives each job GPUs of its own, so that `--cores all` cannot run one out of memory."""

import contextlib
import os
import re
import tempfile
import time
from pathlib import Path
from typing import IO

import torch

from reconbench.data.downloads import CacheError, acquire_cache_lock, cache_folder
from reconbench.digests import digest
from reconbench.errors import UserError
from reconbench.options import Progress
from reconbench.training.gpu_checks import require_gpu_count

HELD: list[IO[bytes]] = []  # until the process ends, however it ends


def lease_gpus(setting: int | None, count: int, progress: Progress) -> list[int]:
    """The numbers of `count` free GPUs, waiting if need be; none if the job is for the CPU.

    `setting` is the user's `gpus`. Without it, a job uses a GPU if it has been given or finds one.
    """
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", os.environ.get("SLURM_STEP_GPUS", ""))
    is_given = bool(re.match(r"\d|GPU-|MIG-", listed))
    # What a scheduler did not hand out belongs to other jobs.
    is_optional = not (setting or is_given)
    if setting == 0 or (
        is_optional and ("SLURM_JOB_ID" in os.environ or not torch.cuda.is_available())
    ):
        return []
    gpu_count = require_gpu_count(count)
    # By identity, since under a scheduler every job calls its own GPU number 0.
    names = [str(torch.cuda.get_device_properties(number).uuid) for number in range(gpu_count)]
    progress(0, "waiting for a GPU")
    try:
        return _lock_gpus(cache_folder() / "gpus", names, count)
    except CacheError:  # the cache is read-only, so only this user's jobs can be kept apart
        directory = Path(tempfile.gettempdir(), f"reconbench-gpus-{os.getuid()}")
        return _lock_gpus(directory, names, count)


def _lock_gpus(lock_directory: Path, uuids: list[str], count: int) -> list[int]:
    """Wait until `count` of the GPUs with these `uuids` are locked, and return their indices."""
    locks: dict[int, IO[bytes]] = {}
    # One job gathers at a time, or two might each hold half of what they need.
    with acquire_cache_lock(lock_directory / f"queue-{digest(sorted(uuids))}.lock"):
        while len(locks) < count:
            for index, uuid in enumerate(uuids):
                if len(locks) < count and index not in locks:
                    with contextlib.suppress(BlockingIOError):
                        path = lock_directory / f"{uuid}.lock"
                        locks[index] = acquire_cache_lock(path, blocking=False)
            time.sleep(0.2 * (len(locks) < count))
    HELD.extend(locks.values())
    return list(locks)


def proven_gpu(number: int) -> torch.device:
    """A GPU can be listed and yet be too old or too new for this PyTorch, or be in a bad state."""
    try:
        torch.cuda.set_device(device := torch.device("cuda", number))
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        is_unsupported = "no kernel image" in cause
        advice = (
            "This build of PyTorch does not support the card; install one that does. "
            if is_unsupported
            else ""
        )
        raise UserError(
            f"GPU {number} cannot be used ({cause}). {advice}Set gpus=0 to use the CPU."
        ) from None
    return device
