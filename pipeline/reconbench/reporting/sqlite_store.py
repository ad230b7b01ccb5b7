"""Creates a local MLflow store atomically, and keeps its artifact paths valid after a move."""

import glob
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from reconbench.errors import BadFileError
from reconbench.files import PARTIAL, atomic
from reconbench.reporting.tracking_uri import SQLITE_PREFIX, STORE

ARTIFACT_DIRECTORY_NAME = "mlartifacts"


def get_artifact_uri(store: Path) -> str:
    """Return the URI of the directory beside `store` that holds its artifacts."""
    return (store.parent.resolve() / ARTIFACT_DIRECTORY_NAME).as_uri()


def is_store_missing(store: Path) -> bool:
    """Return whether `store` must be created.

    MLflow adds its default experiment after the last migration. A database with no experiment was
    therefore interrupted during creation, and holds no runs. That test applies to the default path
    alone, since a database elsewhere may belong to another program.
    """
    if not store.exists() or store.stat().st_size == 0:
        return True
    if store.resolve() != STORE.resolve():
        return False
    with _connect(store) as database:
        return not _list_experiments(database)


def create_store(store: Path) -> None:
    """Create `store` under a temporary name, as MLflow cannot resume interrupted migrations."""
    from mlflow import MlflowClient

    for leftover in store.parent.glob(f"{PARTIAL}*-{glob.escape(store.name)}*"):
        leftover.unlink(missing_ok=True)
    with atomic(store) as partial:
        MlflowClient(f"{SQLITE_PREFIX}{partial}").search_experiments(max_results=1)
        # SQLite would roll the new database back with the journal of the one that it replaces.
        Path(f"{store}-journal").unlink(missing_ok=True)


def has_moved(store: Path) -> bool:
    """Return whether `store` lists artifacts at a path from which they were moved or copied."""
    with _connect(store) as database:
        return bool(_find_moved_experiments(database, store))


def relocate_artifacts(store: Path) -> None:
    """Update the absolute artifact URIs in `store`, which MLflow's API cannot change."""
    with _connect(store) as database:
        for change in _find_moved_experiments(database, store):
            for run_id in _list_run_ids(database, change["id"]):
                # Earlier releases went on writing at the old path after a move.
                old, new = (_get_path(change[name]) / run_id for name in ("old", "new"))
                if not new.exists() and os.access(old, os.R_OK):
                    shutil.copytree(old, new, symlinks=True)
            database.execute(
                "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
                "WHERE experiment_id = :id AND instr(artifact_uri, :old || '/') = 1",
                change,
            )
            database.execute(
                "UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id", change
            )


def _find_moved_experiments(database: sqlite3.Connection, store: Path) -> list[dict[str, Any]]:
    """Return the `id`, and the `old` and `new` artifact URI, of each experiment that moved."""
    changes: list[dict[str, Any]] = []
    for experiment_id, name, old in _list_experiments(database):
        if not (name.startswith("reconbench") and old.startswith(("file:", "/"))):
            continue
        new = old
        # MLflow's default, which earlier releases used when tracking_uri named a SQLite file.
        default_directory = Path("mlruns", str(experiment_id))
        if old.endswith(f"/{ARTIFACT_DIRECTORY_NAME}"):
            new = get_artifact_uri(store)
        elif old.endswith(f"/{default_directory}"):
            run_ids = _list_run_ids(database, experiment_id)
            if any((default_directory / run_id).is_dir() for run_id in run_ids):
                new = default_directory.absolute().as_uri()
        if new != old:
            changes.append({"id": experiment_id, "old": old, "new": new})
    return changes


def _list_experiments(database: sqlite3.Connection) -> list[tuple[int, str, str]]:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
        return []
    query = "SELECT experiment_id, name, ifnull(artifact_location, '') FROM experiments"
    return database.execute(query).fetchall()


def _list_run_ids(database: sqlite3.Connection, experiment_id: int) -> list[str]:
    rows = database.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", (experiment_id,))
    return [run_id for (run_id,) in rows if run_id.isalnum()]  # each is used as a directory name


def _get_path(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path) if uri.startswith("file:") else uri)


@contextmanager
def _connect(store: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection whose changes are committed as one transaction."""
    try:
        with closing(sqlite3.connect(store)) as database, database:
            yield database
    except sqlite3.OperationalError as error:  # locked or read-only, but not damaged
        raise BadFileError(store, str(error)) from None
    except sqlite3.DatabaseError as error:
        raise BadFileError(
            store, f"{error}; move it away, and `reconbench track` rebuilds it from the run records"
        ) from None
