"""Replays run records into MLflow: one run per job, under a parent per invocation.

Jobs never talk to MLflow themselves. Its import is slow, parallel jobs collide while creating a
store, and a server that is down would stall them.
"""

import contextlib
import logging
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from filelock import FileLock

from reconbench.digests import digest
from reconbench.errors import BadFileError, UserError
from reconbench.files import read_json, write_json
from reconbench.records import PARENT, RECORDS, SILENT_SECONDS, Record, is_locked, read_record
from reconbench.reporting import sqlite_store
from reconbench.reporting.mlflow_fields import (
    MAX_NAME_LENGTH,
    escape_surrogates,
    flatten_parameters,
    list_metrics,
)
from reconbench.reporting.tracking_uri import (
    SQLITE_PREFIX,
    STORE,
    escape_password,
    find_local_store,
    redact_password,
)

EXPERIMENT = "reconbench"
MAX_TAG_LENGTH = 5000
MAX_CAUSE_LENGTH = 200
_TAG = "reconbench.record"


def is_replay_needed(uri: str | None) -> bool:
    """Return whether `replay` has anything to send, repair or report, without importing MLflow."""
    try:
        store = find_local_store(uri)
        is_relocated = store and store.exists() and sqlite_store.has_moved(store)
        return bool(is_relocated or _list_pending_records(_read_ledger(uri)))
    except UserError:
        return True


def replay(uri: str | None) -> int:
    """Send the records that the store lacks, and return their count. This is idempotent."""
    if not RECORDS.is_dir():
        raise UserError(f"there is no {RECORDS} here; run this in the workflow's directory")
    with FileLock(RECORDS / "replay.lock"):
        if (store := find_local_store(uri)) and store.exists():
            sqlite_store.relocate_artifacts(store)
        ledger = _read_ledger(uri)
        if not (paths := _list_pending_records(ledger)):
            return 0
        write_json(_get_ledger_path(uri), ledger)  # empty, if the store is about to be created
        logging.disable()  # MLflow and alembic log their progress, and may log the URI
        try:
            return _send_records(_Store(uri), paths, ledger)
        except Exception as error:  # of MLflow, its HTTP client or its database driver
            raise UserError(
                f"MLflow was not fully updated ({_describe_error(error, uri)}). "
                "The records are kept, and will be sent after the next run."
            ) from None
        finally:
            logging.disable(logging.NOTSET)
            write_json(_get_ledger_path(uri), ledger)


def _send_records(store: "_Store", paths: list[Path], ledger: list[str]) -> int:
    """Send each record, add those that are final to `ledger`, and return the count sent.

    Only a failure of the store itself stops the loop. A rejected record is tried again next time.
    """
    sent_count, rejected_count = 0, 0
    for path in paths:
        try:
            record = read_record(path)
            if record:
                store.send(record)
                sent_count += 1
                is_final = record.end is not None
            elif is_locked(path.with_suffix(".lock")):
                is_final = False
            else:
                print(f"not sent to MLflow: {path}: the first line is cut off", file=sys.stderr)
                # A job on another host may be writing it now.
                is_final = time.time() - path.stat().st_mtime > SILENT_SECONDS
        except BadFileError as error:
            print(f"not sent to MLflow: {error}", file=sys.stderr)
            is_final = True
        except Exception as error:
            store.check_writable()
            cause = _describe_error(error, store.uri)
            print(f"not sent to MLflow: {path}: {cause}", file=sys.stderr)
            rejected_count += 1
            is_final = False
        if is_final:
            ledger.append(_get_record_id(path))
    if rejected_count:
        raise UserError(f"it rejected {rejected_count} of {len(paths)} records")
    return sent_count


def _describe_error(error: Exception, uri: str | None) -> str:
    message = redact_password(str(error) or type(error).__name__, uri)
    return message.partition("\n")[0][:MAX_CAUSE_LENGTH]


def _get_ledger_path(uri: str | None) -> Path:
    """Return the file that lists the records which the store at `uri` holds."""
    if uri is None or ((store := find_local_store(uri)) and store.resolve() == STORE.resolve()):
        return RECORDS / f"sent-{digest(None)}.json"
    return RECORDS / f"sent-{digest(redact_password(uri, uri))}.json"


def _read_ledger(uri: str | None) -> list[str]:
    """Return the IDs of the sent records. If the ledger is damaged, all are sent again."""
    if (store := find_local_store(uri)) and sqlite_store.is_store_missing(store):
        return []
    try:
        return [str(record_id) for record_id in read_json(_get_ledger_path(uri))]
    except (FileNotFoundError, BadFileError, ValueError, TypeError):
        return []


def _list_pending_records(ledger: list[str]) -> list[Path]:
    sent_ids = set(ledger)
    return sorted(
        path for path in RECORDS.glob("*/*.jsonl") if _get_record_id(path) not in sent_ids
    )


def _get_record_id(path: Path) -> str:
    return path.relative_to(RECORDS).as_posix()


class _Store:
    """The experiment in an MLflow store, which is created if necessary."""

    def __init__(self, uri: str | None) -> None:
        # MLflow reads these as it is imported. By default it retries for four minutes.
        os.environ.update(MLFLOW_DISABLE_TELEMETRY="true")
        os.environ.update(MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "5")
        warnings.simplefilter("ignore")
        from mlflow import MlflowClient

        self.uri = uri
        if store := find_local_store(uri):
            if sqlite_store.is_store_missing(store):
                sqlite_store.create_store(store)
            self.client = MlflowClient(f"{SQLITE_PREFIX}{store}")
        else:
            self.client = MlflowClient(escape_password(str(uri)))
        artifact_uri = sqlite_store.get_artifact_uri(store) if store else None
        self.experiment_id = self._open_experiment(artifact_uri)
        self.run_ids: dict[Path, str | None] = {}

    def check_writable(self) -> None:
        """Raise the store's error if it accepts no write at all."""
        self.client.set_experiment_tag(self.experiment_id, "created_by", "reconbench")

    def send(self, record: Record) -> None:
        """Create or update the run of `record`, unless the user has deleted that run."""
        from mlflow.entities import Metric, Param

        start, end = record.start, record.end or {}
        tags = _make_tags(start, ("stage", "host", "key"))
        is_invocation = record.path.name == PARENT
        if not is_invocation and (parent_id := self._open_parent_run(record)):
            tags["mlflow.parentRunId"] = parent_id
        name = record.path.parent.name if is_invocation else record.title
        if not (run_id := self._open_run(record.path, name, start["time"], tags)):
            return

        try:
            versions = {name: start[name] for name in ("code_version", "data_digest")}
            parameters = flatten_parameters(start["arguments"] | versions)
            costs = {name: end[name] for name in ("seconds", "peak_memory_mb") if name in end}
            events = [*record.metrics, {"values": costs, "time": end.get("time"), "step": 0}]
            self.client.log_batch(  # MLflow drops exact repeats
                run_id,
                [Metric(*fields) for fields in list_metrics(events)],
                [Param(*fields) for fields in parameters.items()],
            )
            for name, text in _make_tags(end, ("device", "error")).items():
                self.client.set_tag(run_id, name, text)
            for artifact in end.get("artifacts", ()):
                if Path(artifact).is_file():
                    self.client.log_artifact(run_id, artifact)
        finally:
            if end:
                self.client.set_terminated(run_id, end["status"], int(end["time"] * 1000))

    def _open_experiment(self, artifact_uri: str | None) -> str:
        """Return the ID of the active experiment. A deleted one is renamed, and stays deleted."""
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment and experiment.lifecycle_stage == "active":
            return experiment.experiment_id
        if experiment:  # it still reserves the name, and only an active one can be renamed
            deleted_id = experiment.experiment_id
            self.client.restore_experiment(deleted_id)
            self.client.rename_experiment(deleted_id, f"{EXPERIMENT}-deleted-{deleted_id}")
            self.client.delete_experiment(deleted_id)
        return self.client.create_experiment(EXPERIMENT, artifact_uri)

    def _open_parent_run(self, record: Record) -> str | None:
        """Return the ID of the run of the invocation that `record` belongs to."""
        path, parent = record.path.with_name(PARENT), None
        with contextlib.suppress(FileNotFoundError, BadFileError):
            parent = read_record(path)
        # A job that was run by hand has no invocation record, and stands in for it.
        start, end = (parent or record).start, (parent or record).end
        is_first_child = path not in self.run_ids
        run_id = self._open_run(path, path.parent.name, start["time"], {})
        if run_id and end and (is_first_child or not parent):
            self.client.set_terminated(run_id, end["status"], int(end["time"] * 1000))
        return run_id

    def _open_run(
        self, path: Path, name: str, start_time: float, tags: dict[str, str]
    ) -> str | None:
        """Return the ID of the run of the record at `path`, or None if that run was deleted."""
        from mlflow.entities import ViewType

        if path not in self.run_ids:
            tag = digest(_get_record_id(path))
            runs = self.client.search_runs(
                [self.experiment_id], f"tags.`{_TAG}` = '{tag}'", ViewType.ALL
            ) or [
                self.client.create_run(
                    self.experiment_id,
                    int(start_time * 1000),
                    tags | {_TAG: tag},
                    escape_surrogates(name)[:MAX_NAME_LENGTH],
                )
            ]
            info = runs[0].info
            self.run_ids[path] = info.run_id if info.lifecycle_stage == "active" else None
        return self.run_ids[path]


def _make_tags(event: dict[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    return {
        name: escape_surrogates(str(event[name]))[:MAX_TAG_LENGTH]
        for name in names
        if event.get(name)
    }
