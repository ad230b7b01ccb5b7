"""Data sets that users have on disk."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, box, box_distance, run_in_process
from reconbench.data import shapenet
from reconbench.data.store import Store
from reconbench.errors import UserError
from reconbench.geometry.mesh_files import write_mesh
from reconbench.planning import data_jobs
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan

QUICKLY = {"preset": "smoke", "prepare": {"views": 1, "truth_resolution": 24}}


def plan_of(folder, **config):
    return Plan(read_settings(QUICKLY | {"dataset": folder, "methods": ["truth"]} | config, ROOT))


def slab(number):
    """Each is unlike the others, and longest along x."""
    return box((0, 0, 0), (1, 0.15 + number % 5 / 6, 0.15 + number // 5 % 5 / 6 + number / 1000))


def write_meshes(folder, names):
    for number, name in enumerate(names):
        write_mesh(folder / name, slab(number))
    return folder


def prepared(plan):
    return {job.folder for job in plan.jobs.values() if job.stage == "prepare"}


def test_a_flat_folder_gives_a_table_with_blank_novel_columns(tmp_path, capsys, monkeypatch):
    names = [
        f"{name}.{kind}" for name in ("a", "A b", "=cmd()", "é'\"$x") for kind in ("ply", "STL")
    ]
    folder = write_meshes(tmp_path / "my 'café' meshes", [*names, *(f"{n}.off" for n in range(12))])
    (folder / "cut.obj").write_text("v 0 0 0")
    (folder / "._a.ply").write_text("what macOS leaves in archives")
    for number in range(8):  # the same shape, though no two files are alike
        write_mesh(folder / f"copy{number}.obj", box((0, 0, 0), np.multiply((2, 1, 1), number + 1)))
    config = QUICKLY | {"dataset": folder, "methods": ["retrieval", "truth"], "up": "z"}
    results = run_in_process(tmp_path, config, "table1.csv")

    table = pd.read_csv(results / "table1.csv")
    assert table.filter(like="novel_cd").isna().all(axis=None) and table["seen_cd"].notna().all()
    shapes, skipped = (
        pd.read_csv(results / f"data/{name}.csv", index_col=0) for name in ("shapes", "skipped")
    )
    assert (
        len(shapes) + len(skipped) == 29
        and shapes.filter(like="copy", axis=0)["split"].nunique() == 1
    )
    assert (
        "cut.obj: no faces" in skipped.loc["cut", "cause"]
        and "skipped cut" in capsys.readouterr().err
    )
    assert skipped["cause"].str.contains("the same shape as copy").sum() == len(skipped) - 1 > 0
    assert "my 'café' meshes" in (results / "table1.md").read_text()
    monkeypatch.chdir(tmp_path)
    (shape,) = Store.open(next(tmp_path.glob("work/split/*/index.json"))).named(["0"])
    assert np.ptp(shape.read("source_bounds"), axis=0) == pytest.approx(
        slab(8).bounds[1, [0, 2, 1]]
    )


def test_classes_roles_and_copies(tmp_path):
    write_meshes(tmp_path, [f"{kind}/{n}.ply" for kind in ("cup", "Jug", "pan") for n in range(8)])
    for name in ("cup/again.ply", "pan/also a cup.ply"):
        shutil.copy(tmp_path / "cup/0.ply", tmp_path / name)
    data = plan_of(tmp_path).data
    assert {e.category for e in data.entries if e.role == "novel"} == {"pan"}
    assert data.splits["cup-0"] == data.splits["cup-again"] and len(data.entries) == 25
    data = plan_of(tmp_path, novel_classes="jug", shapes_per_class=6).data
    assert (
        Counter(e.role for e in data.entries)["novel"] == 6 and "Novel classes: Jug." in data.notes
    )
    with pytest.raises(UserError, match=r"no class 'mug'\. Choose from: Jug, cup, pan"):
        plan_of(tmp_path, novel_classes=["mug"])


def test_modelnets_test_shapes_stay_test_shapes_and_stand_upright(tmp_path):
    names = [
        f"{kind}/{part}/{n}.off"
        for kind in ("bed", "desk")
        for part in ("train", "test")
        for n in range(6)
    ]
    data = plan_of(write_meshes(tmp_path, names), novel_classes=[]).data
    assert all((data.splits[e.id] == "test") == ("/test/" in e.file) for e in data.entries)
    assert {e.up for e in data.entries} == {"z"} and "validation" in data.splits.values()


def test_a_set_that_is_too_small_says_so_and_many_tiny_classes_are_not(tmp_path):
    with pytest.raises(UserError, match="holds no meshes"):
        plan_of(tmp_path)
    with pytest.raises(UserError, match="too small to split: its 3 distinct shapes"):
        plan_of(write_meshes(tmp_path / "few", ["a.ply", "b.ply", "c.ply"]))
    write_meshes(tmp_path / "many", [f"class{n // 2}/{n}.ply" for n in range(10)])
    splits = plan_of(tmp_path / "many", novel_classes=[]).data.splits
    assert Counter(splits.values()) == {"train": 7, "validation": 1, "test": 2}


def test_a_changed_file_prepares_its_own_shard_again_and_a_moved_folder_none(tmp_path, monkeypatch):
    monkeypatch.setattr(data_jobs, "MOST_PER_SHARD", 12)
    folder = write_meshes(tmp_path / "data", [f"{n}.ply" for n in range(30)])
    shutil.copytree(ROOT / "tests/awkward/mesh/backslash_texture", folder, dirs_exist_ok=True)
    before = prepared(plan_of(folder))
    assert (
        len(before) > 2
        and prepared(plan_of(shutil.copytree(folder, tmp_path / "b/data"))) == before
    )
    for change in (
        lambda: write_mesh(folder / "3.ply", slab(40)),  # of the same size in bytes
        lambda: write_mesh(folder / "new.ply", slab(41)),
        (folder / "4.ply").unlink,
        lambda: (folder / "model.mtl").write_text("newmtl a\nmap_Kd other.png"),
        lambda: (folder / "other.png").write_text("now it exists"),
    ):
        change()
        after = prepared(plan_of(folder))
        assert len(before - after) == 1 and 1 <= len(after - before) <= 2
        before = after


def write_shapenet(folder, mesh="models/model_normalized.obj"):
    """Chairs and telephones are seen, cellphones are novel, and boats are in v1 alone."""
    number = 0
    for synset in ("03001627", "04401088", "02992529", "02858304"):
        for model in range(8):
            name = "shared" if model == 0 and synset != "03001627" else f"{synset[-2:]}{model}f"
            path = folder / synset / name / mesh
            shutil.copytree(ROOT / "tests/awkward/mesh/parent_texture", folder / synset / name)
            text = (folder / synset / name / "models/model_normalized.obj").read_text()
            (folder / synset / name / "models/model_normalized.obj").unlink()
            path.write_text(f"{text}\n# {name if name == 'shared' else (number := number + 1)}")
    return folder


def test_shapenet_is_the_same_unpacked_or_in_zips(tmp_path):
    unpacked, packed = write_shapenet(tmp_path / "v2"), tmp_path / "zips"
    for synset in unpacked.iterdir():
        shutil.make_archive(packed / synset.name, "zip", unpacked, synset.name)
    first, second = (plan_of(each).data for each in (unpacked, packed))
    assert first.split_digest == second.split_digest and "ours, not a published" in first.notes[0]
    counts = Counter((entry.category, entry.role) for entry in first.entries)
    assert counts == {("chair", "seen"): 8, ("telephone", "seen"): 8, ("cellphone", "novel"): 7}
    for data, place in ((first, unpacked), (second, packed)):
        mesh = shapenet.load(data.entries[0], place)  # which faced -z
        assert mesh.bounds.tolist() == [[-1, 0, -3], [0, 2, 0]] and len(mesh.paint.textures) == 1
    v1 = write_shapenet(tmp_path / "v1", "model.obj")  # which faces +x
    assert shapenet.load(plan_of(v1).data.entries[0], v1).bounds.tolist() == [[-3, 0, 0], [0, 2, 1]]

    (packed / "03001627.zip").write_bytes((packed / "03001627.zip").read_bytes()[:-100])
    with pytest.raises(UserError, match=r"03001627\.zip: incomplete"):
        plan_of(packed)


def test_a_split_file_and_a_cap_choose_shapenets_shapes(tmp_path):
    folder, file = write_shapenet(tmp_path / "v2"), tmp_path / "split.json"
    lists = {"train": ["270f", "271f", "272f"], "val": ["273f"], "test": ["274f", "gone"]}
    file.write_text(
        json.dumps({name: {"03001627": each} for name, each in lists.items()}), "utf-8-sig"
    )
    data = plan_of(folder, split_file=file).data
    seen = [data.splits[entry.id] for entry in data.entries if entry.role == "seen"]
    assert seen == ["train"] * 3 + ["validation", "test"] and "is split.json" in data.notes[0]
    fewer, more = ({e.id for e in plan_of(folder, shapes_per_class=n).data.entries} for n in (5, 7))
    assert fewer < more
    # As YAML reads an unquoted 03001627.
    assert "Novel classes: chair." in plan_of(folder, novel_classes=[0o3001627]).data.notes


def write_onet(folder, newline="\n", packed=True):
    random, synset = np.random.default_rng(0), folder / "03001627"
    for number in range(4):
        shape = slab(6 + 6 * number).normalised()
        (model := synset / f"m{number}").mkdir(parents=True)
        points = random.uniform(-0.55, 0.55, (20_001, 3)).astype(np.float16)
        inside, surface = box_distance(points, *shape.bounds) < 0, shape.sample(20_000, random)
        np.savez(
            model / "points.npz",
            points=points,
            occupancies=np.packbits(inside) if packed else inside,
        )
        normals = surface.normals * (1 if packed else -1)
        np.savez(
            model / "pointcloud.npz", points=surface.points.astype(np.float16), normals=normals
        )
    for name, models in {"train": ["m0", "", "m1", ""], "val": ["m2"], "test": ["m3", ""]}.items():
        (synset / f"{name}.lst").write_text("\n".join(models), newline=newline)
    return folder


def test_onets_layout_serves_voxels_and_points_however_it_was_saved(tmp_path):
    tables = []
    for name, options in {"theirs": {}, "home-made": {"newline": "\r\n", "packed": False}}.items():
        config = {
            "preset": "smoke",
            "dataset": write_onet(tmp_path / name, **options),
            "methods": ["input", "gin"],
        }
        assert {"table1.csv", "export/voxels128.csv"}.isdisjoint(
            Plan(read_settings(config, ROOT)).targets
        )
        tables.append((run_in_process(tmp_path, config, "voxels.csv") / "voxels.csv").read_text())
    table, shapes = (
        pd.read_csv(tmp_path / f"results/{name}.csv") for name in ("voxels", "data/shapes")
    )
    assert tables[0] == tables[1] and table["input_size"].tolist() == [32]
    assert shapes["split"].tolist() == ["train", "train", "validation", "test"]
    assert shapes["to_source_mean"].max() < 0.003
    # The last box is 0.817 by 0.841, which 32³ cells swell to 0.875 by 0.875 at most.
    assert 0.817 * 0.841 / 0.875**2 - 0.02 < table.loc[0, "seen_iou"] < 1


def test_a_missing_key_is_named_with_its_file_before_training(tmp_path, capsys):
    folder = write_onet(tmp_path / "data")
    np.savez(
        folder / "03001627/m2/points.npz", points=np.zeros((2000, 3)), occupancy=np.zeros(2000)
    )
    with pytest.raises(AssertionError):
        run_in_process(
            tmp_path, {"preset": "smoke", "dataset": folder, "methods": ["ifnet"]}, "points.csv"
        )
    assert "m2/points.npz: has no key 'occupancies'" in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "work/train").exists()
