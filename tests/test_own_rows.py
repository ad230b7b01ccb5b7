"""Users' own methods, outside results, and `reconstruct`, on one small run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import reconbench
from helpers import ROOT, run, run_in_process
from reconbench.commands.destinations import destinations
from reconbench.data import synthetic
from reconbench.data.fitting import fitted_voxels
from reconbench.data.framing import framed
from reconbench.errors import UserError
from reconbench.geometry.mesh_files import read_mesh, write_mesh
from reconbench.geometry.nearest import nearest
from reconbench.geometry.voxel_files import Voxels
from reconbench.methods import plugins
from reconbench.planning import code
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan

EXAMPLE = ROOT / "examples/voxel_lift.py"
CONFIG = {"preset": "smoke", "prepare": {"views": 2}, "budget": 0.5, "methods": ["gin", "ifnet"]}
CONFIG["meshing"] = {"coarse": 32}  # as `reconstruct` has it
CONFIG["method_settings"] = {"ifnet": {"schedule": {"steps": 160}}}
FEWER = [entry for entry in synthetic.catalogue() if entry.category in ("table", "sofa")]
SCORES = [f"{role}_{metric}" for role in ("seen", "novel") for metric in ("cd", "nc", "fs")]


@pytest.fixture(scope="module", autouse=True)
def fewer_shapes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic, "catalogue", lambda *_: FEWER)
        yield


@pytest.fixture(scope="module")
def results(tmp_path_factory, fewer_shapes):
    models = [f"models/{task}/ifnet.safetensors" for task in ("voxels32", "points300")]
    exports = [f"export/{task}.csv" for task in ("image", "voxels32", "points300")]
    return run_in_process(tmp_path_factory.mktemp("own"), CONFIG, "table1.csv", *models, *exports)


def plan_of(**config):
    for cached in (code.read_module, code.code_digest):
        cached.cache_clear()
    return Plan(read_settings(CONFIG | config, ROOT))


def with_outside(results, **folders):
    config = CONFIG | {"methods": ["gin", *folders], "external": folders}
    return pd.read_csv(
        run_in_process(results.parent, config, "table1.csv") / "table1.csv", index_col=0
    )


def test_gins_own_meshes_as_an_outside_row_get_gins_scores(results, tmp_path):
    whole, holed, clouds = (
        shutil.copytree(results / "meshes/image/gin", tmp_path / name) for name in "abc"
    )
    shutil.copy(results / "export/image/split.json", whole)
    min(holed.glob("sofa*")).unlink()
    for path in list(clouds.iterdir()):
        points = read_mesh(path).sample(5000, np.random.default_rng(0)).points
        np.savetxt(path.with_suffix(".xyz"), points)
        path.unlink()
    max(clouds.glob("table*")).write_text("")
    table = with_outside(results, whole=whole, holed=holed, clouds=clouds)
    assert table.loc["whole", SCORES].equals(table.loc["gin", SCORES])
    assert table["failures"].tolist() == [0, 0, 1, 1] and table["external"].tolist() == [0, 1, 1, 1]
    assert table.loc["holed", "novel_cd"] > table.loc["gin", "novel_cd"] + 0.3
    assert table.loc["clouds", "novel_cd"] == pytest.approx(table.loc["gin", "novel_cd"], 0.05)
    assert (
        np.isnan(table.loc["clouds", "novel_nc"])
        and "whole (external)" in (results / "table1.md").read_text()
    )


def test_a_copy_of_the_input_cloud_scores_as_the_input_row(results):
    config = {
        "methods": ["copy", "input"],
        "external": {"points300/copy": results / "export/points300/inputs"},
    }
    table = pd.read_csv(
        run_in_process(results.parent, CONFIG | config, "points.csv") / "points.csv"
    )
    assert table.loc[0, "novel_cd"] == table.loc[1, "novel_cd"] > 0


def test_predictions_for_another_split_task_or_frame_are_refused(results, tmp_path, capsys):
    folder = shutil.copytree(results / "meshes/image/gin", tmp_path / "theirs")
    with pytest.raises(UserError, match=r"another split: .* is in test"):
        plan_of(methods=["theirs"], external={"theirs": folder}, split="validation")
    with pytest.raises(UserError, match="already a row named gin"):
        plan_of(external={"gin": folder})
    (misnamed := folder / "sofa-1_pred.npy").touch()
    with pytest.raises(UserError, match="no shape of this data set is named sofa-1_pred"):
        plan_of(methods=["theirs"], external={"theirs": folder})
    misnamed.unlink()
    shutil.copy(results / "export/image/split.json", folder)
    with pytest.raises(UserError, match="its poses is 2dof, not 3dof"):
        plan_of(methods=["theirs"], external={"theirs": folder}, prepare={"poses": "3dof"})
    with pytest.raises(UserError, match="its task is image, not points300"):
        plan_of(methods=["theirs"], external={"points300/theirs": folder})
    for path in folder.glob("*.ply"):
        write_mesh(path, (mesh := read_mesh(path)).with_vertices(100 * mesh.vertices))
    with pytest.raises(AssertionError):
        with_outside(results, theirs=folder)
    assert "must be in the frame" in capsys.readouterr().err


def test_the_export_agrees_with_its_own_camera_and_holds_no_test_label(results):
    folder, listing = results / "export/image", pd.read_csv(results / "export/image.csv")
    camera = json.loads((folder / "split.json").read_text())["camera"]
    names = listing.groupby("folder")["shape"].agg(sorted)
    assert sorted(path.stem for path in (folder / "inputs").iterdir()) == names["inputs"]
    assert not {*names["train"], *names["validation"]} & {*names["inputs"]}

    shape = folder / "train" / names["train"][0]
    views, samples = np.load(shape / "views.npz"), np.load(shape / "points.npz")
    rows, columns = np.nonzero(views["mask"][1] == 255)
    rays = np.c_[
        columns + 0.5 - camera["centre"], camera["centre"] - rows - 0.5, -camera["focal"] + 0 * rows
    ]
    rays *= (views["front"][1, rows, columns] / np.linalg.norm(rays, axis=1))[:, None]
    seen = ((rays + np.array([0, 0, camera["distance"]])) @ views["pose"][1]).astype(np.float32)
    assert nearest(seen, samples["surface_points"])[0].max() < 0.08
    assert (np.array(Image.open(shape / "view001.png"))[views["mask"][1] == 0] == 255).all()


def test_an_exported_image_gives_the_mesh_that_the_table_scored(results):
    mesh_of = reconbench.Reconstructor(results / "models/image/gin.safetensors", resolution=32)
    for path in sorted((results / "export/image/inputs").iterdir())[::3]:
        scored = read_mesh(results / f"meshes/image/gin/{path.stem}.ply")
        np.testing.assert_allclose(mesh_of(path).bounds, scored.bounds, atol=1e-4)


@pytest.mark.parametrize("background", [(0, 0, 0, 0), "white", (30, 90, 30)])
def test_an_object_is_framed_alike_wherever_it_is_and_whatever_is_behind_it(background):
    picture = Image.new("RGBA", (1500, 700), background)
    picture.paste((200, 0, 0, 255), (1100, 50, 1400, 200))
    image, warnings = framed(picture, 80)
    expected = np.full((80, 80, 3), 255)
    expected[28:52, 16:64] = 200, 0, 0
    assert not warnings and np.abs(image - expected).mean() < 2 and (image[:20] == 255).all()


def test_a_transparent_picture_is_framed_even_if_it_has_the_models_size():
    picture = Image.new("RGBA", (40, 40))
    picture.paste((0, 0, 0, 255), (2, 2, 38, 38))
    assert np.sum(framed(picture, 40)[0][20, :, 0] < 128) == 24


def test_a_cluttered_photo_is_used_whole_with_a_warning_and_a_blank_one_is_refused():
    noise = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    )
    image, (warning,) = framed(noise.convert("RGBA"), 40)
    assert np.array_equal(image, noise) and "not plain" in warning
    with pytest.raises(ValueError, match="no object"):
        framed(Image.new("RGBA", (9, 9), "white"), 40)


def test_a_cloud_that_is_scaled_shifted_shuffled_and_on_its_side_gives_the_same_mesh(
    results, tmp_path
):
    model, random = results / "models/points300/ifnet.safetensors", np.random.default_rng(0)
    points = synthetic.load(FEWER[-1]).sample(1000, random).points.astype(float)
    np.save(tmp_path / "a.npy", points)
    moved = 100 * random.permutation(points) + (7e8, -50, 3)
    np.savetxt(tmp_path / "b.csv", moved[:, [0, 2, 1]] * (1, -1, 1), "%.17g", ",")
    first = reconbench.reconstruct(model, tmp_path / "a.npy", resolution=32)
    reconbench.reconstruct(model, tmp_path / "b.csv", tmp_path / "b.ply", resolution=32, up="z")
    second = read_mesh(tmp_path / "b.ply").vertices[:, [0, 2, 1]] * (1, 1, -1)
    np.testing.assert_allclose((second - (7e8, -50, 3)) / 100, first.vertices, atol=1e-3)
    np.testing.assert_allclose(first.bounds, [points.min(axis=0), points.max(axis=0)], atol=0.25)


@pytest.mark.parametrize("times", [1, 3])
def test_voxels_of_any_size_and_place_become_the_grid_of_training(results, times):
    grid = np.load(min((results / "export/voxels32/inputs").iterdir()))
    finer = np.pad(np.kron(grid, np.ones((times,) * 3, bool)), [(5, 0), (0, 9), (2, 2)])
    fitted = fitted_voxels(Voxels(finer, np.array([10.0, 0, 0]), 2), 32, as_is=False)
    assert np.array_equal(fitted.array, grid) and fitted.size == 64 * times
    assert fitted.centre.tolist() == [20 + 32 * times, 32 * times, 4 + 32 * times]


def test_the_command_meshes_many_files_and_explains_those_of_the_wrong_kind(results, tmp_path):
    inputs = [ROOT / "tests/awkward/voxels", min((results / "export/image/inputs").iterdir())]
    model = results / "models/voxels32/ifnet.safetensors"
    done = run(
        "reconbench",
        "reconstruct",
        model,
        *inputs,
        "-o",
        "my meshes",
        "--resolution",
        32,
        cwd=tmp_path,
    )
    assert done.returncode == 1 and "Wrote 1 of 2" in done.stdout and "Traceback" not in done.stdout
    assert "its kind is image, but this model takes voxels; use a model from" in done.stdout
    bounds = read_mesh(tmp_path / "my meshes/three_arms.ply").bounds
    np.testing.assert_allclose(bounds, [[-0.875, 0.25, 2.375], [0.875, 1.5, 3.125]], atol=0.2)


def test_no_mesh_replaces_an_input_a_truth_or_another_mesh(tmp_path):
    (tmp_path / "chair.ply").touch()
    for inputs, output in (
        (["scan.ply"], "scan.ply"),
        (["scan.ply"], "."),
        (["chair.png"], "."),
        (["a.xyz", "a.csv"], "out"),
    ):
        with pytest.raises(UserError, match="would replace"):
            destinations([tmp_path / name for name in inputs], tmp_path / output)


def test_editing_a_plugin_or_a_file_that_it_imports_retrains_it_alone(tmp_path):
    (plugin := tmp_path / "my method.py").write_text(f"{EXAMPLE.read_text()}\nimport lift_helper\n")
    (helper := tmp_path / "lift_helper.py").write_text("A = 1")
    config = {"plugins": [plugin], "methods": ["gin", "voxel-lift"]}
    before = plan_of(**config)
    for path, old, new, retrained in (
        (plugin, "# of the grid", "# cells", []),
        (plugin, "(1, 2, 4, 1)", "(1, 2)", ["voxel-lift-seed0"]),
        (helper, "1", "2", ["voxel-lift-seed0"]),
    ):
        path.write_text(path.read_text().replace(old, new))
        after = plan_of(**config)
        new_jobs = [job for folder, job in after.jobs.items() if folder not in before.jobs]
        assert [job.name for job in new_jobs if job.stage == "train"] == retrained
        before = after


def test_an_installed_package_adds_its_rows_by_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/__init__.py").write_text("from .nets import Mine")
    (tmp_path / "thesis/nets.py").write_text(
        "from reconbench.methods.ifnet import IfNet\nclass Mine(IfNet): ..."
    )
    (tmp_path / "thesis-1.dist-info").mkdir()
    (tmp_path / "thesis-1.dist-info/METADATA").write_text("Name: thesis\nVersion: 1")
    (tmp_path / "thesis-1.dist-info/entry_points.txt").write_text(
        "[reconbench.methods]\nmine = thesis:Mine"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plugins.installed.cache_clear()
    try:
        config = {"methods": ["mine", "input"]}
        table = plan_of(**config).targets["points.csv"]["points.csv"].job
        assert list(table.arguments["rows"]) == [
            f"points{n}/{row}" for n in (300, 3000) for row in ("mine", "input")
        ]
        (tmp_path / "thesis/nets.py").write_text(
            (tmp_path / "thesis/nets.py").read_text() + "\nA = 1"
        )
        assert plan_of(**config).targets["points.csv"]["points.csv"].job.key != table.key
    finally:
        plugins.installed.cache_clear()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SIDE = 16", "SIDE = sixteen", r"NameError: .*\(faulty.py, line 12\)"),
        ('name = "voxel-lift"', "", "defines no method"),
        ('"voxel-lift"', '"gin"', "gin is a built-in name"),
        ("nn.Conv2d(3,", "nn.Conv2d(4,", r"RuntimeError: .*\(faulty.py, line 36\)"),
        ("REACH)[..., 0]", "REACH)", r"values \[B, N\]"),
        ("1 - inputs", "torch.rand(()) - inputs", "differently each time"),
        ("points / REACH", "points / self.reach", "differently once reloaded"),
    ],
)
def test_check_finds_what_is_wrong_with_a_method(tmp_path, old, new, message):
    source = EXAMPLE.read_text().replace(
        "from torch import nn", "import torch; from torch import nn"
    )
    source = source.replace("width = settings.width", "width, self.reach = 8, 1 + torch.rand(())")
    assert old in source
    (tmp_path / "faulty.py").write_text(source.replace(old, new))
    with pytest.raises(UserError, match=message):
        reconbench.check(tmp_path / "faulty.py")


@pytest.mark.parametrize(
    ("name", "row"), [("gin", "gin"), ("points300/ifnet",) * 2, ("xnerf", "scenes/xnerf")]
)
def test_check_passes_built_in_methods(name, row):
    assert reconbench.check(name) == [row]
