"""What happens around every stage: the lock, the run record, the cost and the error message."""

import os
import signal
import sys
import time
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from pydantic import ConfigDict, validate_call

from reconbench.errors import BadFileError, UserError
from reconbench.files import PARTIAL, read_json, write_json, write_text
from reconbench.machine import peak_memory_mb, processor, versions
from reconbench.planning.code import bytes_digest, code_digest, watch_plugins
from reconbench.records import INVOCATION_VARIABLE, RECORDS, NoRecord, RecordWriter, new_invocation
from reconbench.stages.job_files import (
    BOOKKEEPING_FILES,
    CHECKSUMS,
    COST,
    LOCK,
    OUTPUT_LINK,
    SPEC,
    TRACEBACK,
    delete_files,
    is_finished,
    iterate_files,
    record_foreign_files,
    verify_checksums,
    write_checksums,
)
from reconbench.startup import importing, load_module, where_it_failed

ARTIFACTS = (".csv", ".md", ".tex", ".png")  # small enough to copy into MLflow
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
Item = TypeVar("Item")


@dataclass
class Running:
    """A stage's view of its job. The stage writes `output` last: it marks the job as done."""

    output: Path
    record: RecordWriter
    gpus: int | None = None
    checkpoint_seconds: float = 60
    device: str = "cpu"
    to_save_memory: str = ""  # the advice, should the job run out
    wait_seconds: float = 0

    @property
    def folder(self) -> Path:
        return self.output.parent

    def progress(self, share: float, note: str = "") -> None:
        self.record.progress(share, note)

    @contextmanager
    def exclude_wait_time(self) -> Iterator[None]:
        """Leave the duration of the block out of the job's recorded `seconds`."""
        start_time = time.monotonic()
        try:
            yield
        finally:
            self.wait_seconds += time.monotonic() - start_time

    def each(self, items: Sequence[Item], noun: str = "shape") -> Iterator[Item]:
        """Iterate, and report the progress."""
        for done, item in enumerate(items):
            self.progress(done / len(items), f"{noun} {done + 1} of {len(items)}")
            yield item


def run_job(path: Path) -> int:
    """Returns the exit status."""
    spec = read_json(path)
    try:
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, _interrupt_once)
        status, message = _run_once(path, spec)
    except KeyboardInterrupt:  # as it waited for the lock, or wrote its record
        return 1
    except (UserError, OSError) as error:  # not even the record could be written
        status, message = "FAILED", str(error)
    if status == "FAILED":
        print(f"{spec['stage']} {spec['name']} failed: {message}", file=sys.stderr)
    return int(status != "FINISHED")


def _interrupt_once(signal_number: int, frame: object) -> None:
    """Raise KeyboardInterrupt, and ignore further signals while the job records that it stopped."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _run_once(path: Path, spec: dict[str, Any]) -> tuple[str, str | None]:
    output, is_in_team = Path(spec["output"]), "TORCHELASTIC_RUN_ID" in os.environ
    if is_in_team and spec["stage"] != "train":
        raise UserError("only the stage train runs under torchrun")
    if output.exists():
        return "FINISHED", None
    if is_in_team and os.environ["RANK"] != "0":
        status, message = _attempt(Running(output, NoRecord(), **spec["running"]), spec)
        if status == "FAILED" and TRACEBACK not in str(message):  # the leader may not know why
            _new_record(spec).end(status, error=message)
        return status, message

    # A job can outlive a killed Snakemake. Its replacement waits here, then finds the work done.
    with FileLock(path.with_name(LOCK)):
        # Snakemake deletes an output that such a job wrote between planning and this start.
        is_replacement = spec.get("was_unfinished") and is_finished(output.parent)
        if is_replacement and not output.exists() and output.with_name(OUTPUT_LINK).exists():
            output.hardlink_to(output.with_name(OUTPUT_LINK))
        if output.exists() and not is_in_team:  # the other ranks are waiting for this one
            return "FINISHED", None
        foreign_files = record_foreign_files(output.parent)
        if not output.exists():
            _delete_leftovers(output.parent, foreign_files)
        job = Running(output, _new_record(spec), **spec["running"])
        started = time.monotonic()
        status, message = _attempt(job, spec)
        cost = {
            "seconds": round(time.monotonic() - started - job.wait_seconds, 1),
            "peak_memory_mb": peak_memory_mb(),
            "device": job.device,
        }
        if status == "FINISHED":
            about = {"processor": processor(), "versions": versions()}
            if spec["stage"].startswith("train"):  # the work that is too costly to repeat
                with suppress(OSError):  # not every file system has hard links
                    output.with_name(OUTPUT_LINK).hardlink_to(output)
            write_checksums(job.folder, foreign_files)
            write_json(job.folder / COST, cost | about)
        artifacts = [str(each) for each in sorted(job.folder.iterdir()) if each.suffix in ARTIFACTS]
        job.record.end(status, error=message, artifacts=artifacts, **cost)
    return status, message


def _delete_leftovers(job_directory: Path, foreign_files: frozenset[str]) -> None:
    """Delete partial files, and all that a finished job made, so that a forced job starts afresh.

    The checkpoints and meshes of an interrupted job stay, and it resumes from them.
    """
    names = [name for name in iterate_files(job_directory) if name not in foreign_files]
    if is_finished(job_directory):
        names = [name for name in names if name not in BOOKKEEPING_FILES]
        names += [OUTPUT_LINK, COST, CHECKSUMS]
    else:
        names = [name for name in names if Path(name).name.startswith(PARTIAL)]
    delete_files(job_directory, names)


def _new_record(spec: dict[str, Any]) -> RecordWriter:
    invocation = os.environ.get(INVOCATION_VARIABLE) or new_invocation()
    name = f"{spec['stage']}-{spec['name']}-{uuid.uuid4().hex[:6]}.jsonl"
    return RecordWriter(RECORDS / invocation / name, **spec)


def _attempt(job: Running, spec: dict[str, Any]) -> tuple[str, str | None]:
    try:
        for path in map(Path, spec["inputs"]):
            if not path.exists():
                raise BadFileError(path, f"not made yet; run {path.with_name(SPEC)} first")
            verify_checksums(path.parent)
        with watch_plugins(spec["plugins"]):
            with importing():
                stage, *_ = map(load_module, spec["modules"])
                _check_code(spec)
            # Turns the JSON back into the types that the stage declares.
            typed = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(stage.run)
            typed(job, **spec["arguments"], **spec["locations"])
    except KeyboardInterrupt as reason:
        return "KILLED", str(reason) or "interrupted"
    except (UserError, OSError) as error:
        return "FAILED", str(error)
    except Exception as error:
        if job.to_save_memory and "out of memory" in str(error):  # as PyTorch and CUDA put it
            return "FAILED", f"the GPU ran out of memory; {job.to_save_memory}"
        write_text(job.folder / TRACEBACK, traceback.format_exc())
        return "FAILED", f"{where_it_failed(error)}; see {job.folder / TRACEBACK}"
    return "FINISHED", None


def _check_code(spec: dict[str, Any]) -> None:
    """Or the result would be stored under the key of code that did not produce it.

    Bytes are quicker to compare than syntax, and the same to any version of Python.
    """
    is_untouched = bytes_digest(spec["sources"]) == spec["sources_digest"]
    if not (is_untouched or spec["code_version"].endswith(code_digest(*spec["modules"]))):
        raise UserError("its code was edited after this job was planned; run the workflow again")
