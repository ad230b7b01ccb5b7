"""results/ and `reconbench clean` never lose a user's file, and never pass off a damaged one."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from reconbench.cli import app
from reconbench.errors import BadFileError
from reconbench.files import write_json
from reconbench.stages.job_files import write_checksums
from reconbench.stages.publish import MANIFEST, is_current, publish

RESULTS = Path("results")
PREDICTION = RESULTS / "export/image/predictions/a.ply"


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def make_job(stage, key, contents):
    """Write a finished job with the files `contents`, of which the first is its output."""
    directory = Path("work", stage, f"job-{key * 12}")
    write_json(
        directory / "job.json", {"output": f"{directory}/{next(iter(contents))}", "inputs": []}
    )
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    write_checksums(directory)
    return directory


def publish_export(key):
    contents = {"shapes.csv": key, "files/split.json": key, f"files/inputs/{key}.png": key}
    job = make_job("export", key, contents)
    files = {"export/image.csv": f"{job}/shapes.csv", "export/image": f"{job}/files"}
    publish("export/image.csv", files)
    return files


def publish_table(key, has_model=True):
    files = {"table1.csv": f"{make_job('aggregate', key, {'table.csv': key})}/table.csv"}
    if has_model:
        job = make_job("calibrate", key, {"model.safetensors": f"weights {key}"})
        files["models/image/onet.safetensors"] = f"{job}/model.safetensors"
    publish("table1.csv", files)
    return files


def run_clean():
    result = CliRunner().invoke(app, ["clean", "preset=smoke", "methods=[truth]", "--yes"])
    assert result.exit_code == 0, result.exception
    return result.output


def save_file(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*.*"))


def test_files_saved_in_an_export_survive_its_replacement():
    publish_export("a")
    save_file(PREDICTION)
    publish_export("b")
    run_clean()
    expected = ["inputs/b.png", "predictions/a.ply", "split.json"]
    assert list_files(RESULTS / "export/image") == expected
    assert PREDICTION.read_text() == "mine" and not Path("work/export/job-aaaaaaaaaaaa").exists()


def test_files_saved_through_a_directory_link_move_to_results():
    """Earlier releases published a link to the directory, and recorded no checksums."""
    job = make_job("export", "a", {"shapes.csv": "a", "files/inputs/a.png": "a"})
    (job / "checksums.json").replace(job / "cost.json")
    (RESULTS / "export").mkdir(parents=True)
    (RESULTS / "export/image").symlink_to(f"../../{job}/files")
    while save_file(PREDICTION).stat().st_ctime_ns <= (job / "cost.json").stat().st_mtime_ns:
        pass  # until the file system's clock has ticked
    publish_export("b")
    run_clean()
    expected = ["inputs/b.png", "predictions/a.ply", "split.json"]
    assert list_files(RESULTS / "export/image") == expected


def test_clean_frees_a_copied_job_that_has_no_checksums(tmp_path, monkeypatch):
    job = make_job("extract", "a", {"meshes.json": "a", "meshes/a.ply": "a"})
    (job / "checksums.json").replace(job / "cost.json")
    for path in job.rglob("*"):
        os.utime(path, (1e9, 1e9))
    save_file(job / "notes.txt")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    run_clean()
    assert list_files(job) == ["foreign_files.json", "notes.txt"]


def test_model_stays_when_its_row_is_deselected():
    source = Path(publish_table("a")["models/image/onet.safetensors"])
    publish_table("b", has_model=False)
    run_clean()
    assert (RESULTS / "models/image/onet.safetensors").read_text() == "weights a"
    assert source.exists()


@pytest.mark.parametrize("name", ["table1.csv", "models/image/onet.safetensors"])
def test_changed_file_is_backed_up_and_restored(name, capsys):
    files = publish_table("a")
    expected = (RESULTS / name).read_text()
    save_file(RESULTS / name, expected.upper())
    os.utime(RESULTS / name, (0, 0))
    assert not is_current(files)
    publish("table1.csv", files)
    (backup,) = RESULTS.glob(f"backups/*/{name}")
    assert backup.read_text() == expected.upper() and str(backup) in capsys.readouterr().err
    assert (RESULTS / name).read_text() == expected and is_current(files)


def test_replaced_file_in_a_directory_is_backed_up_and_restored():
    files, path = publish_export("a"), RESULTS / "export/image/split.json"
    assert is_current(files)
    save_file(Path("edited")).replace(path)
    assert not is_current(files)
    publish("export/image.csv", files)
    assert path.read_text() == "a" and is_current(files)
    assert next(RESULTS.glob("backups/*/export/image/split.json")).read_text() == "mine"


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_old_export_is_withdrawn_after_its_job_was_deleted(monkeypatch, has_hard_links):
    def refuse_link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    publish_export("a")
    shutil.rmtree("work/export")
    publish_export("b")
    assert list_files(RESULTS / "export/image") == ["inputs/b.png", "split.json"]
    assert (RESULTS / "export/image/split.json").read_text() == "b"


def test_export_can_be_copied_without_following_links(tmp_path):
    publish_export("a")
    copy = shutil.copytree(RESULTS / "export/image", tmp_path / "copy", symlinks=True)
    assert (copy / "inputs/a.png").read_text() == "a"


def test_users_file_survives_cleaning_a_job_twice():
    job = make_job("train", "a", {"weights.safetensors": "a"})
    spec, notes = (job / "job.json").read_text(), save_file(job / "notes.txt")
    run_clean()
    save_file(job / "job.json", spec)  # as a dry run writes it
    run_clean()
    assert notes.exists()


def test_damaged_source_is_not_published():
    files = publish_table("a")
    save_file(Path(files["table1.csv"]), "")
    with pytest.raises(BadFileError, match=r"table\.csv: missing or damaged"):
        publish("table1.csv", files)
    assert (RESULTS / "table1.csv").read_text() == "a"


@pytest.mark.parametrize("content", ["", "[]", '{"sources": 1}'])
def test_damaged_manifest_is_rebuilt(content):
    files = publish_table("a")
    MANIFEST.write_text(content)
    assert not is_current(files)
    publish("table1.csv", files)
    assert is_current(files) and not (RESULTS / "backups").exists()


def test_copy_that_followed_the_links_can_publish(tmp_path, monkeypatch):
    publish_export("a")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    publish_export("b")
    assert list_files(RESULTS / "export/image") == ["inputs/b.png", "split.json"]
    assert not (RESULTS / "backups").exists()


def test_clean_deletes_only_what_jobs_made():
    unused = make_job("train", "a", {"weights.safetensors": "a"})
    annotated = make_job("train", "b", {"weights.safetensors": "b"})
    copy = shutil.copytree(unused, Path("work/train/my-backup"))
    notes = [save_file(Path("work/train/my-notes/a.txt")), save_file(annotated / "notes.txt")]
    output = run_clean()
    assert not unused.exists() and list_files(annotated) == ["foreign_files.json", "notes.txt"]
    assert (copy / "weights.safetensors").exists() and all(path.exists() for path in notes)
    assert "my-notes" in output and "notes.txt" in output


@pytest.mark.parametrize("link", ["work/prepare", "work/prepare/job-aaaaaaaaaaaa"])
def test_clean_follows_no_link_into_another_project(tmp_path, link):
    make_job("prepare", "a", {"shard.h5": "a"})
    shutil.move("work", tmp_path / "work")
    Path(link).parent.mkdir(parents=True)
    Path(link).symlink_to(tmp_path / link)
    run_clean()
    assert (tmp_path / "work/prepare/job-aaaaaaaaaaaa/shard.h5").exists()


def test_clean_refuses_another_projects_work_directory(tmp_path, monkeypatch):
    source = Path(publish_table("a")["table1.csv"]).absolute()
    (tmp_path / "work").symlink_to(Path("work").absolute())
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["clean", "preset=smoke", "--yes"])
    assert "a link into the project" in str(result.exception) and source.exists()
