"""Which edits to the files around a plugin change the key of its training job."""

import io
import shutil
import signal
from importlib.metadata import EntryPoint
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

from plugin_projects import write_files, write_plugin
from reconbench.methods import module_of, plugins
from reconbench.methods.base import LoopSettings
from reconbench.planning import own_rows
from reconbench.planning.config import read_settings
from reconbench.planning.jobs import Job
from reconbench.plugin_imports import PLUGINS
from reconbench.stages.runner import run_job

COMPUTED_PATH = "HERE / '.'.join(['ELBAT'[::-1].lower(), 'NIB'[::-1].lower()])"  # table.bin
APPEND_TO_STATE = (
    "path = HERE / 'state'\npath.write_text(path.read_text() + '1' if path.exists() else '1')"
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, store):
    """The current directory, with a data set's index. The plugin goes in mine/."""
    (directory := tmp_path / "project").mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    store.save(Path("index.json"))
    return directory


def plan_training(plugin_files="mine/plugin.py"):
    settings = read_settings({"preset": "smoke", "plugins": plugin_files}, Path.cwd())
    arguments = {
        "index": Path("index.json"),
        "method": "mine",
        "settings": settings.of_row(settings.rows["mine"]),
        "loop": LoopSettings(validations=0),
        "budget": 1,
        "seed": 0,
        **{name: {} for name in ("parts", "hub_weights", "own_weights")},
    }
    return Job("train", "mine", arguments, modules=(module_of("mine"),))


def run_training(plugin_files="mine/plugin.py"):
    job = plan_training(plugin_files)
    assert run_job(job.write_spec({"gpus": 0})) == 0
    return job.key


def serialise_array(file_format, value):
    array, buffer = np.full(2, value), io.BytesIO()
    if file_format == "safetensors":
        return safetensors.numpy.save({"values": array})
    if file_format == "hdf5":
        with h5py.File(buffer, "w") as file:
            file["values"] = array
    else:
        np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("edited_file", "at_import", "lazily"),
    [
        ("mine/table.bin", f"({COMPUTED_PATH}).read_text()", "pass"),
        ("mine/table.txt", "", "open(os.path.join(HERE, 'table.txt')).close()"),
        ("mine/data/v2/table.txt", "", "(HERE / 'data' / 'v2' / 'table.txt').read_text()"),
        ("mine/plugin.json", "", "Path(__file__).with_suffix('.json').read_text()"),
        ("mine/table.txt", "", "open(f'{HERE}/table.txt').close()"),
        ("table.txt", "", "open('table.txt').close()"),
        ("../shared/table.txt", "", "(HERE.parents[1] / 'shared/table.txt').read_text()"),
        ("lib/parts.py", "sys.path.append(str(HERE / '../lib')); import parts", "pass"),
        ("lib/parts.py", "sys.path.append(str(HERE / '../lib'))", "import parts"),
        ("lib/parts.py", "", "sys.path.insert(0, str(HERE.parent / 'lib')); import parts"),
        ("mine/nets/parts.py", "", "importlib.import_module('nets.parts')"),
        ("mine/nets/parts.py", "", "importlib.import_module(f'nets.{HERE.name}')"),
        ("mine/nets/__init__.py", "", "import nets.parts"),
        ("mine/parts.py", "import runpy; runpy.run_path(str(HERE / 'parts.py'))", "pass"),
    ],
)
def test_edit_changes_key_before_any_job_has_run(project, edited_file, at_import, lazily):
    write_plugin(project / "mine", at_import, lazily)
    keys = []
    for value in (1, 2, 1):
        write_files(project, {edited_file: f"VALUE = {value}"})
        keys.append(plan_training().key)
    assert keys[0] == keys[2] != keys[1]


@pytest.mark.parametrize(
    ("file_format", "statement"),
    [
        ("npy", "np.load({})"),
        ("npy", "np.load(f'{{HERE}}/{{\"ELBAT\"[::-1].lower()}}.bin')"),
        (
            "npy",
            "ThreadPoolExecutor().submit(np.load, {}).result()",
        ),
        ("safetensors", "from safetensors.torch import load_file; load_file({})"),
        ("hdf5", "import h5py; h5py.File({}).close()"),
    ],
)
def test_edit_of_file_with_computed_name_changes_key(project, file_format, statement):
    at_import = "from concurrent.futures import ThreadPoolExecutor"
    write_plugin(project / "mine", at_import, statement.format(COMPUTED_PATH))
    keys = []
    for value in (1, 2, 1):
        write_files(project, {"mine/table.bin": serialise_array(file_format, value)})
        keys.append(run_training())
        assert plan_training().key == keys[-1]
    assert keys[0] == keys[2] != keys[1]


def test_edit_of_module_with_computed_name_changes_key(project):
    write_plugin(project / "mine", lazily="importlib.import_module('strap'[::-1])")
    write_files(project, {"mine/parts.py": "VALUE = 1"})
    key = run_training()
    write_files(project, {"mine/parts.py": "VALUE = 2"})
    assert plan_training().key != key


@pytest.mark.parametrize("listing", ["HERE.glob('*.csv')", "glob.glob(str(HERE / '*.csv'))"])
def test_only_a_new_match_of_a_glob_changes_key(project, listing):
    write_plugin(project / "mine", "import glob", f"list({listing})")
    key = run_training()
    write_files(project, {"mine/notes.txt": ""})
    assert plan_training().key == key
    write_files(project, {"mine/table.csv": ""})
    assert plan_training().key != key


def test_unrelated_files_and_comments_keep_key(project):
    write_plugin(project / "mine", lazily="import parts")
    write_files(project, {"mine/parts.py": "VALUE = 1"})
    key = run_training()
    names = ("mine/notes.txt", "mine/other.py", "mine/work/a.txt", "results/table1.csv")
    write_files(project, dict.fromkeys(names, "A = 1") | {"mine/parts.py": "VALUE = 1  # one"})
    assert plan_training().key == key


@pytest.mark.parametrize("exists_before", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "with open(HERE / 'state', 'a') as log: log.write('step')",
        "torch.save(1, HERE / 'state')",
        "from safetensors.torch import save_file; save_file({}, HERE / 'state')",
        APPEND_TO_STATE,
        "Path(f'run_{len(list(Path().glob(\"run_*.log\")))}.log').write_text('step')",
    ],
)
def test_file_that_the_plugin_writes_keeps_key(project, statement, exists_before):
    write_plugin(project / "mine", lazily=statement)
    if exists_before:  # as after `reconbench check`
        write_files(project, {"mine/state": "1", "run_0.log": "1"})
    key = run_training()
    plan_training().output.unlink()
    assert run_training() == plan_training().key == key
    (project / "mine/state").unlink(missing_ok=True)
    assert plan_training().key == key


@pytest.mark.parametrize(
    "at_import",
    [
        APPEND_TO_STATE,
        "path = HERE / 'cache.npy'\nnp.load(path) if path.exists() else np.save(path, 1)",
    ],
)
def test_file_written_at_import_keeps_key_in_later_processes(project, at_import):
    write_plugin(project / "mine", at_import)
    keys = set()
    for get_key in (run_training, lambda: plan_training().key):
        keys.add(get_key())
        PLUGINS.popitem()[1].withdraw_global_names()
    assert len(keys) == 1


def test_edit_of_default_file_that_the_plugin_created_changes_key(project):
    lazily = "path = HERE / 'options'\npath.read_text() if path.exists() else path.write_text('1')"
    write_plugin(project / "mine", lazily=lazily)
    key = run_training()
    plan_training().output.unlink()
    assert run_training() == key
    write_files(project, {"mine/options": "2"})
    assert plan_training().key != key


def test_written_file_hides_no_input_of_the_same_name(project):
    write_plugin(project / "mine", lazily="(HERE / 'out' / 'a.txt').write_text('1')")
    write_files(project, {"mine/a.txt": "1", "mine/out/a.txt": "1"})
    key = run_training()
    assert plan_training().key == key
    write_files(project, {"mine/a.txt": "2"})
    assert plan_training().key != key


def test_log_written_at_import_keeps_key(project):
    write_plugin(project / "mine", "with open(HERE / 'log.txt', 'a') as log: log.write('loaded')")
    assert plan_training().key == run_training() == plan_training().key


def test_cache_that_the_plugin_fills_keeps_key(project):
    lazily = "try: open('cache.txt').close()\nexcept OSError: Path('cache.txt').write_text('1')"
    write_plugin(project / "mine", lazily=lazily)
    key = run_training()
    (job := plan_training()).output.unlink()
    assert job.key == run_training() == plan_training().key == key
    Path("cache.txt").unlink()
    assert plan_training().key == key


def test_temporary_file_hides_no_read(project):
    lazily = f"tempfile.NamedTemporaryFile(dir=HERE).close(); ({COMPUTED_PATH}).read_text()"
    write_plugin(project / "mine", "import tempfile", lazily)
    write_files(project, {"mine/table.bin": "1"})
    key = run_training()
    assert plan_training().key == key
    write_files(project, {"mine/table.bin": "2"})
    assert plan_training().key != key


def test_edit_of_installed_plugins_data_changes_key(project, monkeypatch):
    site = project / "site-packages"
    write_plugin(site / "mine", lazily=f"({COMPUTED_PATH}).read_text()")
    write_files(site, {"mine/__init__.py": "", "mine/table.bin": "1"})
    monkeypatch.syspath_prepend(site)
    entry_points = {"mine": EntryPoint("mine", "mine.plugin:Mine", plugins.ENTRY_POINTS)}
    for module in (plugins, own_rows):
        monkeypatch.setattr(module, "installed", lambda: entry_points)
    monkeypatch.setattr(plugins, "PLUGINS", {})
    key = run_training(plugin_files=[])
    assert plan_training(plugin_files=[]).key == key
    write_files(site, {"mine/table.bin": "2"})
    assert plan_training(plugin_files=[]).key != key


def test_moving_the_project_keeps_key(project, tmp_path, monkeypatch):
    absolute_path = tmp_path / "absolute.txt"
    lazily = f"({COMPUTED_PATH}).read_text(); Path({str(absolute_path)[::-1]!r}[::-1]).read_text()"
    write_plugin(project / "mine", "import parts; (HERE / 'table.txt').read_text()", lazily)
    write_files(project / "mine", dict.fromkeys(["table.bin", "table.txt", "parts.py"], "1"))
    absolute_path.write_text("1")
    key = run_training()
    monkeypatch.chdir(shutil.move(project, tmp_path / "elsewhere/moved"))
    assert plan_training().key == key


def test_edit_in_a_copy_of_the_project_changes_key(project, tmp_path, monkeypatch):
    write_plugin(project / "mine", lazily=f"({COMPUTED_PATH}).read_text()")
    write_files(project, {"mine/table.bin": "1"})
    key = run_training()
    monkeypatch.chdir(copy := shutil.copytree(project, tmp_path / "copy"))
    write_files(copy, {"mine/table.bin": "2"})
    assert plan_training().key != key


def test_job_refuses_data_edited_after_planning(project, capsys):
    write_plugin(project / "mine", lazily="try: open('table.txt').close()\nexcept Exception: pass")
    write_files(project, {"table.txt": "1"})
    spec_path = (job := plan_training()).write_spec()
    write_files(project, {"table.txt": "2"})
    assert run_job(spec_path) == 1 and not job.output.exists()
    assert "table.txt: the plugin reads it, and it was edited after" in capsys.readouterr().err
