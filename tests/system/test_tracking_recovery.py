"""`reconbench track` on stores that were moved, interrupted or edited, and on unusual records."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from helpers import mlflow_runs
from reconbench.cli import app
from reconbench.records import PARENT, RECORDS, RecordWriter
from reconbench.reporting.replay import is_replay_needed

STORE = Path("results/mlflow.db")


def start_record(name, **arguments):
    path = RECORDS / "one" / (PARENT if name == "invocation" else f"{name}.jsonl")
    versions = {"code_version": "1", "data_digest": "abc"}
    return RecordWriter(path, stage="train", name=name, arguments=arguments, **versions)


def write_record(name, **arguments):
    Path(f"{name}.csv").write_text("a,b\n")
    start_record(name, **arguments).end("FINISHED", artifacts=[f"{name}.csv"])


def clear_mlflow_caches():
    """MLflow caches connections by URI, and a relative URI names another file in each test."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry

    _tracking_store_registry._get_store_with_resolved_uri.cache_clear()
    for name in ("_engine_map", "_db_uri_sql_alchemy_engine_map"):  # renamed within MLflow 3
        getattr(SqlAlchemyStore, name, {}).clear()


def run_track(*options, exit_code=0):
    clear_mlflow_caches()
    result = CliRunner().invoke(app, ["track", *options])
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result.output + str(result.exception or "")


def read_runs(store=STORE):
    clear_mlflow_caches()
    return mlflow_runs(f"sqlite:///{store}")


def list_artifacts(store=STORE):
    client, runs = read_runs(store)
    return sorted(
        artifact.path
        for run in runs.values()
        for artifact in client.list_artifacts(run.info.run_id)
    )


@pytest.fixture(scope="module")
def tracked_project(tmp_path_factory):
    """A project whose default store holds the record `old`."""
    directory = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_record("old")
        run_track()
    return directory


@pytest.fixture(autouse=True)
def project(tracked_project, tmp_path, monkeypatch):
    """A copy of that project, as the working directory."""
    monkeypatch.chdir(shutil.copytree(tracked_project, tmp_path / "my project"))
    return Path.cwd()


def test_moved_project_lists_old_and_new_artifacts(project):
    run_track()
    os.chdir(project.rename(project.with_name("renamed")))
    write_record("new")
    run_track()
    assert list_artifacts() == ["new.csv", "old.csv"]
    assert not project.exists()


def test_moved_store_is_relocated_without_new_records(project):
    run_track()
    assert not is_replay_needed(None)
    os.chdir(project.rename(project.with_name("renamed")))
    assert is_replay_needed(None)
    assert run_track() == "Records sent: 0\n"
    assert list_artifacts() == ["old.csv"]


def test_copied_project_writes_nothing_to_original(tracked_project):
    expected = sorted(tracked_project.rglob("*"))
    write_record("new")
    run_track()
    assert sorted(tracked_project.rglob("*")) == expected


def test_artifacts_left_at_old_path_are_copied_into_project():
    shutil.rmtree("results/mlartifacts")
    run_track()
    assert list_artifacts() == ["old.csv"]
    assert len(list(Path("results/mlartifacts").rglob("old.csv"))) == 1


def test_artifacts_in_mlflow_default_directory_move_with_project(project):
    STORE.rename("mine.db")
    client, runs = read_runs("mine.db")
    client.rename_experiment(runs["one"].info.experiment_id, "other")
    run = client.create_run(client.create_experiment("reconbench"), run_name="earlier release")
    client.log_artifact(run.info.run_id, "old.csv")
    shutil.rmtree(RECORDS / "one")
    os.chdir(project.rename(project.with_name("renamed")))
    write_record("new")
    run_track("--tracking-uri", "sqlite:///mine.db")
    assert list_artifacts("mine.db") == ["new.csv", "old.csv"]
    assert not project.exists()


def test_interrupted_creation_leaves_no_store(monkeypatch):
    def interrupt_migration(*arguments, **options):
        raise KeyboardInterrupt

    STORE.unlink()
    monkeypatch.setattr("alembic.command.upgrade", interrupt_migration)
    run_track(exit_code=130)
    assert [path.name for path in STORE.parent.iterdir()] == ["mlartifacts"]


def test_half_created_store_is_rebuilt():
    STORE.unlink()
    with closing(sqlite3.connect(STORE)) as database:
        database.execute("CREATE TABLE experiments (experiment_id, name, artifact_location)")
        database.execute("CREATE TABLE _alembic_tmp_metrics (key)")
    Path("results/.partial-12345678-mlflow.db-journal").touch()
    run_track()
    assert list_artifacts() == ["old.csv"]
    assert sorted(path.name for path in STORE.parent.iterdir()) == ["mlartifacts", "mlflow.db"]


def test_damaged_store_is_named_and_kept():
    STORE.write_bytes(content := b"not a database" * 100)
    assert "results/mlflow.db: file is not a database" in run_track(exit_code=1)
    assert STORE.read_bytes() == content


def test_deleted_experiment_stays_deleted_and_later_records_are_sent():
    client, runs = read_runs()
    client.delete_experiment(deleted_id := runs["one"].info.experiment_id)
    write_record("new")
    run_track()
    client, runs = read_runs()
    assert set(runs) == {"one", "train new"}
    assert client.get_experiment(deleted_id).lifecycle_stage == "deleted"


@pytest.mark.parametrize("deleted_name", ["train job", "one"])
def test_deleted_run_does_not_block_later_records(deleted_name):
    writers = [start_record("job"), start_record("invocation")]
    run_track()
    client, runs = read_runs()
    client.delete_run(runs[deleted_name].info.run_id)
    for writer in writers:
        writer.end("FINISHED")
    write_record("new")
    run_track()
    statuses = {name: run.info.status for name, run in read_runs()[1].items()}
    expected_names = {"one", "train old", "train job", "train new"} - {deleted_name}
    assert statuses == dict.fromkeys(expected_names, "FINISHED")
    assert not is_replay_needed(None)


def test_any_metric_name_is_recorded_as_its_own_curve():
    names = ["iou@0.5", "iou_0.5", "iou#0.5", "a//b", "/a", "../a", ".", "", "x" * 300, "x" * 301]
    writer = start_record("job")
    writer.metrics(1, {name: index for index, name in enumerate(names)})
    writer.end("FINISHED")
    run_track()
    metrics = read_runs()[1]["train job"].data.metrics
    assert sorted(metrics.values()) == list(range(len(names)))
    assert metrics["iou_0.5"] == names.index("iou_0.5")


def test_any_parameter_is_recorded():
    latin1_path = os.fsdecode(b"caf\xe9")
    arguments = {"a.b": 1, "a_b": 2, "k" * 300: 3, "k" * 301: 4, "": 5, "path": latin1_path}
    start_record("job", **arguments).end("FAILED", error=f"{latin1_path}: missing")
    run_track()
    data = read_runs()[1]["train job"].data
    del data.params["code_version"], data.params["data_digest"]
    assert sorted(data.params.values()) == ["1", "2", "3", "4", "5", r"caf\udce9"]
    assert data.tags["error"] == r"caf\udce9: missing"


def test_rejected_record_is_named_and_does_not_block_later_records():
    writer = start_record("bad")
    writer.metrics(2**70, {"loss": 1})
    writer.end("FINISHED")
    write_record("new")
    assert "one/bad.jsonl" in run_track(exit_code=1)
    runs = read_runs()[1]
    assert runs["train new"].info.status == runs["train bad"].info.status == "FINISHED"


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", '{"event": "st'), (PARENT, "{\n")])
def test_truncated_record_is_named_and_does_not_block_later_records(name, content):
    (RECORDS / "one" / name).write_text(content)
    write_record("new")
    assert f"one/{name}" in run_track()
    assert "train new" in read_runs()[1]


@pytest.mark.parametrize("content", ["", '[\n "one/ol', "null"])
def test_truncated_ledger_is_rebuilt_without_duplicate_runs(content):
    next(RECORDS.glob("sent-*.json")).write_text(content)
    assert run_track() == "Records sent: 1\n"
    assert set(read_runs()[1]) == {"one", "train old"}
    assert not is_replay_needed(None)


@pytest.mark.parametrize("uri", ["results/mlflow.db", "file:results/mlflow.db", "results"])
def test_default_path_as_tracking_uri_selects_default_store(uri):
    write_record("new")
    assert run_track("--tracking-uri", uri) == "Records sent: 1\n"
    assert list_artifacts() == ["new.csv", "old.csv"]


@pytest.mark.parametrize("scheme", ["http", "unsupported"])
@pytest.mark.parametrize("password", ["secret", "top secret", "top@secret", "top/secret#1"])
def test_password_is_neither_printed_nor_stored(project, monkeypatch, scheme, password):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed_port:  # bound but not listening, so it refuses connections
        closed_port.bind(("127.0.0.1", 0))
        uri = f"{scheme}://me:{password}@127.0.0.1:{closed_port.getsockname()[1]}"
        output = run_track("--tracking-uri", uri, exit_code=1)
    assert "records are kept" in output
    assert "secret" not in output
    assert not any(b"secret" in path.read_bytes() for path in RECORDS.rglob("*.json*"))
