"""The state from which killed training resumes."""

import io
import os
import pickle
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from reconbench.errors import BadFileError
from reconbench.files import atomic

_DAMAGE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError)


class Checkpoints:
    """Keeps the latest state, which includes the best weights so far, and the one before it."""

    def __init__(self, path: Path, interval_seconds: float = 60) -> None:
        self.path, self.previous = path, path.with_stem(f"{path.stem}-previous")
        self.interval_seconds, self.saved_at = interval_seconds, time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.interval_seconds

    def save(self, state: dict[str, Any]) -> None:
        torch.save(state, buffer := io.BytesIO())  # it would hide why a write to a file failed
        with atomic(self.path) as partial, partial.open("wb") as file:
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())
            if self.path.exists():
                self.path.replace(self.previous)
        self.saved_at = time.monotonic()

    def delete(self) -> None:
        """Delete both checkpoints, the older one first so that no rerun resumes from it."""
        self.previous.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def load(self) -> dict[str, Any] | None:
        paths = [path for path in (self.path, self.previous) if path.exists()]
        for path in paths:
            if state := _read(path):
                return state
            if path != paths[-1]:
                print(f"{path} is damaged, so the one before it is used", file=sys.stderr)
        if paths:
            which = f"it and {self.previous.name}" if len(paths) > 1 else "it"
            raise BadFileError(paths[0], f"damaged; delete {which} to train from the start")
        return None


def _read(path: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # PyTorch writes checksums, but does not read them
                return None
        return torch.load(path, map_location="cpu", weights_only=True)
    except _DAMAGE:
        return None
