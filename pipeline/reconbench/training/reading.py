"""Reading batches ahead of the steps that need them."""

import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader, Dataset

from reconbench.data.batches import Batch
from reconbench.errors import UserError
from reconbench.training.devices import move
from reconbench.training.stopping import SIGNALS

MOST_READERS = 6  # for one GPU


def readers_for(device: torch.device, processes: int, steps: range) -> int:
    """A CPU has nothing to overlap the reading with; a GPU would wait for it."""
    if device.type != "cuda":
        return 0
    spare_cores = max(len(os.sched_getaffinity(0)) // processes - 1, 1)
    return min(MOST_READERS, spare_cores, len(steps) // 20)


def loaded(batches: Dataset, steps: range, device: torch.device, readers: int) -> Iterator[Batch]:
    for batch in DataLoader(
        _OrMessage(batches),
        batch_size=None,
        sampler=steps,
        num_workers=readers,
        worker_init_fn=_ignore_signals,
        pin_memory=device.type == "cuda",
    ):
        if isinstance(batch, str):
            raise UserError(batch)
        yield move(batch, device)


@dataclass(frozen=True)
class _OrMessage(Dataset):
    """An error that a reader raised would come back wrapped in its traceback."""

    batches: Dataset

    def __getitem__(self, step: int) -> Batch | str:
        try:
            return self.batches[step]
        except UserError as error:
            return str(error)


def _ignore_signals(reader: int) -> None:
    """Its death would break off the step before the checkpoint."""
    for each in SIGNALS:
        signal.signal(each, signal.SIG_IGN)
