import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from helpers import mlflow_runs, run
from reconbench.planning.jobs import Job
from reconbench.records import PARENT, RECORDS, RecordWriter, read_record

START = {"code_version": "1", "data_digest": "abc", "arguments": {"settings": {"rate": 0.1}}}


@pytest.fixture(autouse=True)
def in_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def record(name, stage="train"):
    return RecordWriter(RECORDS / "one" / name, stage=stage, name=Path(name).stem, **START)


def test_parallel_jobs_give_one_run_each_and_a_second_replay_adds_none(tmp_path):
    Path("model").write_text("weights")
    sources = ["model"] * 7 + ["absent"]
    specs = [Job("pin", f"n{n}", {"model": each}).write_spec() for n, each in enumerate(sources)]
    with ThreadPoolExecutor(8) as pool:
        ended = list(
            pool.map(
                lambda spec: run(
                    "reconbench.stages", spec, cwd=tmp_path, RECONBENCH_INVOCATION="one"
                ),
                specs,
            )
        )
    assert [each.returncode for each in ended] == [0] * 7 + [1]
    assert "absent" in ended[7].stdout and "Traceback" not in ended[7].stdout
    record(PARENT, "invocation").end("FAILED")
    killed, running = record("killed.jsonl"), record("running.jsonl")
    killed.metrics(1, {"loss": 2})
    with killed.path.open("a") as file:
        file.write('{"event": "met')
    killed.lock.release()
    running.metrics(1, {"loss": 3})

    (RECORDS / "one" / "bad.jsonl").write_text("{\n")

    assert "bad.jsonl: damaged" in run("reconbench", "track", cwd=tmp_path).stdout
    client, runs = mlflow_runs(f"sqlite:///{tmp_path}/results/mlflow.db")
    statuses = {name: each.info.status for name, each in runs.items()}
    assert statuses == {f"pin n{n}": "FINISHED" for n in range(7)} | {
        "pin n7": "FAILED",
        "train killed": "KILLED",
        "train running": "RUNNING",
        "one": "FAILED",
    }
    assert runs["pin n0"].data.tags["mlflow.parentRunId"] == runs["one"].info.run_id
    assert runs["pin n0"].data.metrics["peak_memory_mb"] > 10

    running.metrics(2, {"loss": 1})
    running.end("FINISHED")
    next(RECORDS.glob("sent-*")).unlink()  # as if the first replay had been killed
    run("reconbench", "track", cwd=tmp_path)
    client, runs = mlflow_runs(f"sqlite:///{tmp_path}/results/mlflow.db")
    assert len(runs) == 11 and runs["train running"].info.status == "FINISHED"
    curve = client.get_metric_history(runs["train running"].info.run_id, "loss")
    assert [(point.step, point.value) for point in curve] == [(1, 3), (2, 1)]
    assert run("reconbench", "track", cwd=tmp_path).stdout == "Records sent: 0\n"


@contextmanager
def mlflow_server(folder, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/server.db"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, cwd=folder, env=os.environ | quiet, start_new_session=True)
    try:
        while server.poll() is None:
            try:
                requests.get(f"http://127.0.0.1:{port}/health", timeout=60)
                break
            except requests.ConnectionError:
                time.sleep(0.3)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_records_wait_for_a_server_that_is_down(tmp_path):
    Path("table.csv").write_text("a,b\n")
    record("table.jsonl").end("FINISHED", artifacts=["table.csv"], seconds=3)
    with socket.socket() as reserved:  # bound but not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        uri = f"http://me:secret@127.0.0.1:{port}"
        down = run("reconbench", "track", "--tracking-uri", uri, cwd=tmp_path)
    assert down.returncode == 1 and "records are kept" in down.stdout
    assert "Traceback" not in down.stdout and "secret" not in down.stdout

    with mlflow_server(tmp_path, port):
        assert run("reconbench", "track", "--tracking-uri", uri, cwd=tmp_path).returncode == 0
        client, runs = mlflow_runs(uri)
        arrived = runs["train table"]
        assert [each.path for each in client.list_artifacts(arrived.info.run_id)] == ["table.csv"]
    assert arrived.data.params == {
        "settings.rate": "0.1",
        "code_version": "1",
        "data_digest": "abc",
    }
    assert not Path("results/mlflow.db").exists()


def test_progress_estimates_the_time_left_from_where_a_job_resumed(monkeypatch):
    writer = record("a.jsonl")
    for now, share in ((100, 0.5), (110, 0.6)):
        with monkeypatch.context() as clock:
            clock.setattr(time, "monotonic", lambda now=now: now)
            writer.progress(share, "")
    assert read_record(writer.path).progress()["seconds_left"] == pytest.approx(40)
