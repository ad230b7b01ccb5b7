"""What `reconbench run` makes of its arguments, its configuration file and signals."""

import base64
import os
import signal
import socket
import time

import pytest

from helpers import jobs_run, started, until
from projects import TABLE, make_run_command, run_workflow
from reconbench.records import read_record


def get_last_line(process):
    assert process.returncode and "Traceback" not in process.stdout, process.stdout
    return process.stdout.splitlines()[-1]


def test_relative_paths_start_where_the_command_was_typed(project):
    process = run_workflow(project, TABLE, "--dry-run", "--directory", "out")
    assert process.returncode == 0, process.stdout
    expected = [path.name for path in project.glob("work/prepare/*")]
    assert [path.name for path in project.glob("out/work/prepare/*")] == expected


def test_password_is_neither_printed_nor_logged(project):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2@127.0.0.1:{closed_port.getsockname()[1]}"
        process = run_workflow(project, settings=["methods=truth", f"tracking_uri={uri}"])
    assert jobs_run(process) and "hunter2" not in process.stdout
    for path in filter(os.path.isfile, project.rglob("*")):
        for secret in (b"hunter2", base64.b64encode(f"tracking_uri={uri}".encode())):
            assert secret not in path.read_bytes(), path


def test_dotted_setting_shows_the_form_that_works(tmp_path):
    process = run_workflow(tmp_path, settings=["cluster.most_minutes=240"])
    assert "'cluster={most_minutes: 240}'" in get_last_line(process)


def test_deeply_nested_config_file_is_named(tmp_path):
    (tmp_path / "config.yaml").write_text("a: " + "[" * 600 + "]" * 600)
    assert "config.yaml: nested deeper than the limit" in get_last_line(run_workflow(tmp_path))


@pytest.mark.parametrize("option", ["--dry-run", "--dag", "--summary"])
def test_listing_jobs_never_downloads_shapenet(tmp_path, option):
    settings = ["dataset=shapenet"]
    process = run_workflow(tmp_path, TABLE, option, settings=settings, HF_HUB_OFFLINE="1")
    assert "ShapeNet has not been downloaded" in get_last_line(process)


def test_full_preset_stops_before_any_job_without_a_gpu(project):
    records = set(project.glob("work/records/*/*.jsonl"))
    assert "gpus=0" in get_last_line(run_workflow(project, settings=["preset=full"]))
    assert set(project.glob("work/records/*/*.jsonl")) == records


def test_sigterm_makes_training_save_and_stop(project, tmp_path):
    records = set(project.glob("work/records/*/train-*.jsonl"))
    settings = ["budget=10000", "checkpoint_seconds=1e9"]
    with started(make_run_command(settings=settings), tmp_path / "log", project) as process:
        progress_files = "work/records/*/train-*.progress"
        until(lambda: any("step" in path.read_text() for path in project.glob(progress_files)))
        process.terminate()
        assert process.wait(timeout=120)
    (path,) = set(project.glob("work/records/*/train-*.jsonl")) - records
    assert read_record(path).end["error"] == "interrupted"
    assert list(project.glob("work/train/*/checkpoint.pt"))
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("delay_seconds", [0, 0.3, 0.8, 1.5, 2.5])
def test_ctrl_c_during_start_up_prints_no_traceback(project, tmp_path, delay_seconds):
    log = tmp_path / "log"
    with started(make_run_command(settings=["budget=10000"]), log, project) as process:
        until(log.read_text)  # its first line shows that Python itself has started
        time.sleep(delay_seconds)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(timeout=120)
    assert "Traceback" not in log.read_text(), log.read_text()
