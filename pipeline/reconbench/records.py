"""Run records: what each job writes about itself, for the terminal and the MLflow replay.

A record is a file of JSON lines: `start`, any number of `metrics`, and `end`. Its writer holds a
lock on it, so a record with no end and no lock belongs to a job that was killed. Some shared file
systems keep locks to one host, so a job on another must also have been silent for a while.
"""

import contextlib
import fcntl
import json
import socket
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from reconbench.errors import BadFileError, check_version
from reconbench.files import read_json, write_json

RECORD_VERSION = 1
RECORDS = Path("work/records")
RUN_LOCK = Path("work/run.lock")
INVOCATION_VARIABLE = "RECONBENCH_INVOCATION"
PARENT = "invocation.jsonl"
SILENT_SECONDS = 900
OUT_OF_TIME = "stopped near its time limit"
_REQUIRED_FIELDS: dict[str, dict[str, Any]] = {
    "start": {"host": str},
    "metrics": {"step": int, "values": dict},
    "end": {"status": str},
}


def new_invocation() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"


class RecordWriter:
    def __init__(self, path: Path, **start: Any) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(path.with_suffix(".lock"), thread_local=False)
        self.lock.acquire()
        self.first_progress: tuple[float, float] | None = None
        self.shown_at = 0.0
        self._write("start", version=RECORD_VERSION, host=socket.gethostname(), **start)

    def metrics(self, step: int, values: dict[str, float]) -> None:
        self._write("metrics", step=step, values={key: float(each) for key, each in values.items()})

    def progress(self, share: float, note: str) -> None:
        now = time.monotonic()
        if self.first_progress is None or share < self.first_progress[1]:
            self.first_progress = now, share  # a resumed job does not start from 0
        if now - self.shown_at > 0.5:
            self.shown_at = now
            since, start = self.first_progress
            left = (now - since) * (1 - share) / (share - start) if share > start else None
            state = {"share": share, "note": note, "seconds_left": left}
            write_json(self.path.with_suffix(".progress"), state)

    def end(self, status: str, **details: Any) -> None:
        self._write("end", status=status, **details)
        self.lock.release()
        for suffix in (".progress", ".lock"):
            self.path.with_suffix(suffix).unlink(missing_ok=True)

    def _write(self, event: str, **fields: Any) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"event": event, "time": time.time(), **fields}) + "\n")


class NoRecord(RecordWriter):
    """For the processes that train beside the one that keeps the record."""

    def __init__(self) -> None:
        pass

    def metrics(self, step: int, values: dict[str, float]) -> None:
        pass

    def progress(self, share: float, note: str) -> None:
        pass


@dataclass(frozen=True)
class Record:
    path: Path
    start: dict[str, Any]
    metrics: list[dict[str, Any]]
    end: dict[str, Any] | None  # None while the job runs

    @property
    def title(self) -> str:
        return f"{self.start['stage']} {self.start['name']}"

    def progress(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, BadFileError):
            return read_json(self.path.with_suffix(".progress"))
        return {"share": 0, "note": "starting", "seconds_left": None}


def read_record(path: Path) -> Record | None:
    """None if not even the first line is there yet."""
    is_running = is_locked(path.with_suffix(".lock"))  # first, or the job could end in between
    try:
        # What follows the last newline is nothing, or a line that was cut off.
        events = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    except ValueError:
        raise BadFileError(path, "damaged") from None
    if not events:
        return None
    if not all(isinstance(event, dict) for event in events):
        raise BadFileError(path, "damaged (a line is not a JSON object)")
    check_version(path, "run record", events[0].get("version"), RECORD_VERSION)
    for line_number, event in enumerate(events, 1):
        fields = _REQUIRED_FIELDS.get(str(event.get("event")), {})
        for name, field_type in ({"event": str, "time": int | float} | fields).items():
            if not isinstance(event.get(name), field_type):
                raise BadFileError(path, f"damaged (line {line_number} has no valid {name!r})")
    end = events[-1] if events[-1]["event"] == "end" else None
    if not end and not is_running and not _is_active_elsewhere(path, events):
        end = {"status": "KILLED", "time": events[-1]["time"]}
    return Record(path, events[0], [each for each in events if each["event"] == "metrics"], end)


def _is_active_elsewhere(path: Path, events: list[dict[str, Any]]) -> bool:
    heard = events[-1]["time"]
    with contextlib.suppress(OSError):
        heard = max(heard, path.with_suffix(".progress").stat().st_mtime)
    return events[0]["host"] != socket.gethostname() and time.time() - heard < SILENT_SECONDS


def is_locked(path: Path) -> bool:
    """Return whether a process holds the lock file `path`. This needs no write access."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:  # otherwise the file is missing, or its file system has no locks
        return isinstance(error, BlockingIOError)
    return False
