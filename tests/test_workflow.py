"""The image tables at `smoke`, through Snakemake. The tests share one folder and run in order."""

import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
from filelock import FileLock

from helpers import jobs_run, mlflow_runs, snakemake

TABLE = "results/table1.csv"
METHODS = ["genre", "marrnet", "onet", "disn", "sdfnet", "gin", "retrieval", "truth"]
ABLATIONS = ["gin-object-centred", "gin-no-pamsf"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("smoke") / "my 'café' run"


@pytest.fixture(scope="module")
def first(folder):
    rows = f"methods={','.join([*METHODS, *ABLATIONS])}"
    tables = [f"results/{name}.csv" for name in ("table1", "table2", "few_shot", "claims")]
    done = snakemake(folder, *tables, config=[rows, "few_shot={classes: 1}"])
    assert done.returncode == 0, done.stdout
    return done


def test_table_1_has_its_rows_columns_and_companions(first, folder):
    table = pd.read_csv(folder / TABLE, index_col="method")
    scores = [f"{role}_{metric}" for role in ("seen", "novel") for metric in ("cd", "nc", "fs")]
    assert table.index.tolist() == METHODS and table.columns[:6].tolist() == scores
    for column in scores:
        assert table[column].between(table[f"{column}_low"], table[f"{column}_high"]).all()
    assert table["novel_nc"].idxmax() == "truth" and table.loc["gin", "parameters"] > 0

    shapes = pd.read_csv(folder / "results/scores/table1_shapes.csv")
    novel = shapes[shapes["role"] == "novel"].groupby("method")["cd"].mean()
    assert novel[METHODS].tolist() == pytest.approx(table["novel_cd"].tolist(), 1e-4)
    assert len(list((folder / "results/meshes/image/gin").glob("*.ply"))) == len(shapes) / 8
    caption = (folder / "results/table1.md").read_text()
    for words in (
        "synthetic",
        "digest",
        "smoke",
        "2,000 samples",
        "re-implementations",
        "ShapeNet",
    ):
        assert words in caption
    assert re.search(r"(?s)Seen CD.*\ngin .*mlflow ui", first.stdout)


def test_ablations_few_shot_and_claims_rest_on_table_1s_gin(first, folder):
    table1, table2 = (pd.read_csv(folder / f"results/table{n}.csv", index_col=0) for n in (1, 2))
    assert table2.loc["gin"].equals(table1.loc["gin"])
    assert table2.index[table2["oracle"]].tolist() == ["gin-object-centred"]

    few_shot = pd.read_csv(folder / "results/few_shot.csv")
    assert few_shot.columns[:6].tolist() == ["tuning", "supervision", "shots", "cd", "nc", "fs"]
    untuned = few_shot.loc[few_shot["shots"] == 0, "cd"].tolist()
    classes = pd.read_csv(folder / "results/scores/table1_classes.csv", index_col=[0, 2])
    assert untuned == pytest.approx([classes.loc[("gin", "sofa"), "cd"]] * 6, 1e-4)
    assert few_shot["cd"].nunique() == 4  # with one class, joint and per-class are the same model

    claims = pd.read_csv(folder / "results/claims.csv", index_col="claim")
    effect = table1.loc["onet", "novel_cd"] - table1.loc["gin", "novel_cd"]
    assert claims.loc["gin beats onet on novel classes", "effect"] == pytest.approx(
        effect, abs=1e-4
    )
    assert len(claims) == 2 * (5 + len(ABLATIONS)) + 2


def test_every_job_is_in_mlflow(first, folder):
    client, runs = mlflow_runs(f"sqlite:///{folder}/results/mlflow.db")
    assert set(jobs_run(first)) < set(runs)
    assert {each.info.status for each in runs.values()} == {"FINISHED"}
    gin = runs["train gin-seed0"]
    assert gin.data.params["settings.grid"] == "16" and gin.data.params["data_digest"]
    assert len(client.get_metric_history(gin.info.run_id, "shape/loss")) >= 40
    assert "novel_cd" in runs["score gin-seed0"].data.metrics
    artifacts = client.list_artifacts(runs["aggregate table1"].info.run_id)
    assert "table.csv" in [each.path for each in artifacts]


def test_a_second_run_does_nothing(first, folder):
    again = snakemake(folder, TABLE)
    assert jobs_run(again) == [] and "Nothing to be done" in again.stdout


def test_a_clean_run_on_one_core_with_no_compiler_gives_the_same_bytes(first, folder, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("bash", "which"):  # the SLURM plugin, if it is installed, calls the second
        (tools / name).symlink_to(shutil.which(name))
    jobs_run(snakemake(tmp_path, TABLE, config=["methods=[gin]"], cores=1, PATH=str(tools)))
    header, *lines = (folder / TABLE).read_text().splitlines()
    assert (tmp_path / TABLE).read_text().splitlines() == [header, lines[5]]
    model = "results/models/image/gin.safetensors"
    assert (tmp_path / model).read_bytes() == (folder / model).read_bytes()


def test_going_back_to_earlier_settings_restores_the_table_and_runs_no_job(first, folder):
    table, other = (folder / TABLE).read_bytes(), ["methods=[onet]", "budget=0.2"]
    dry = snakemake(folder, TABLE, "--dry-run", "--printshellcmds", config=other)
    assert (folder / TABLE).read_bytes() == table
    (command,) = re.findall(r"\S+ -m reconbench.stages work/train/.*", dry.stdout)
    subprocess.run(shlex.split(command), cwd=folder, check=True)
    next(folder.glob("work/prepare/*/shard.h5")).unlink()  # as the user would a damaged one
    stages = {job.split()[0] for job in jobs_run(snakemake(folder, TABLE, config=other))}
    assert stages - {"split"} == {
        "prepare",
        "calibrate",
        "extract",
        "score",
        "aggregate",
        "gallery",
    }
    assert (folder / "results/models/image/disn.safetensors").exists()

    shutil.rmtree(folder / ".snakemake")
    assert jobs_run(snakemake(folder, TABLE)) == []
    assert (folder / TABLE).read_bytes() == table


def test_a_pinned_row_is_not_trained_and_keeps_its_scores(first, folder):
    saved = shutil.copy(folder / "results/models/image/onet.safetensors", folder.parent)
    before = pd.read_csv(folder / TABLE, index_col=0).loc["onet"]
    pinned = ["methods=[onet]", f"pinned={{onet: {saved}}}"]
    jobs = jobs_run(snakemake(folder, TABLE, config=[*pinned, "budget=7"]))
    assert "pin onet" in jobs and not any(job.startswith("train") for job in jobs)
    assert pd.read_csv(folder / TABLE, index_col=0).loc["onet"].equals(before)
    gin = folder / "results/models/image/gin-no-pamsf.safetensors"
    assert (
        "not trained as gin" in snakemake(folder, TABLE, config=[f'pinned={{gin: "{gin}"}}']).stdout
    )
    leaky = snakemake(folder, TABLE, config=[*pinned, "dataset=furniture"])
    assert leaky.returncode and "may have seen the test shapes" in leaky.stdout


def test_refusals_are_one_message_and_change_nothing(first, folder):
    table = (folder / TABLE).read_bytes()
    mistyped = snakemake(folder, TABLE, config=["budgte=2"])
    specs = {path: path.read_bytes() for path in folder.glob("work/*/*/job.json")}
    with FileLock(folder / "work/run.lock"):
        second = snakemake(folder, TABLE, config=["gpus=4"])
    assert specs == {path: path.read_bytes() for path in specs}  # the other run's jobs read them
    for done, words in ((mistyped, "Did you mean 'budget'?"), (second, "another run is using")):
        assert done.returncode and words in done.stdout and "Traceback" not in done.stdout
    assert (folder / TABLE).read_bytes() == table
