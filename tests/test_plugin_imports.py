"""Which modules a plugin's imports get, and which of its classes are methods."""

import importlib
import pickle
import random
import shutil
import sys
from types import ModuleType

import pytest
from torch.utils.data import DataLoader

from helpers import ROOT
from plugin_projects import write_files, write_plugin
from reconbench.errors import UserError
from reconbench.methods import method_named
from reconbench.planning.config import read_settings
from reconbench.plugin_imports import get_package_name

EXTEND_PATH = "sys.path.{}str(HERE / 'lib'))"


def load_plugins(*paths):
    settings = read_settings({"preset": "smoke", "plugins": list(paths)}, ROOT)
    return [row.name for row in settings.own_rows]


@pytest.mark.parametrize(
    ("helper_file", "at_import", "lazily"),
    [
        ("helpers.py", "import helpers", ""),
        ("helpers.py", "", "import helpers"),
        ("helpers.py", "", "helpers = importlib.import_module('helpers')"),
        ("helpers.py", "", "from . import helpers"),
        ("nets/parts.py", "", "import nets.parts as helpers"),
        ("nets/parts.py", "from nets import parts as helpers", ""),
        ("nets/__init__.py", "", "import nets as helpers"),
        ("lib/parts.py", EXTEND_PATH.format("append("), "import parts as helpers"),
        ("lib/helpers.py", EXTEND_PATH.format("insert(0, "), "import helpers"),
        ("lib/helpers.py", "", EXTEND_PATH.format("insert(0, ") + "; import helpers"),
        ("random.py", "import random as helpers", ""),
    ],
)
def test_each_plugin_gets_its_own_helper(tmp_path, helper_file, at_import, lazily):
    paths = []
    for name in "ab":
        write_files(tmp_path / name, {helper_file: f"OWNER = {name!r}"})
        paths.append(write_plugin(tmp_path / name, at_import, f"{lazily}\nreturn helpers.OWNER"))
    load_plugins(*paths)
    assert [method_named(name).read_value() for name in "abab"] == list("abab")
    assert importlib.import_module("random") is random


def test_plugin_cannot_import_helper_of_another_plugin(tmp_path):
    write_files(tmp_path / "a", {"only_in_a.py": ""})
    paths = [write_plugin(tmp_path / name, "import only_in_a") for name in "ab"]
    with pytest.raises(UserError, match=r"b/plugin.py: .*No module named 'only_in_a'"):
        load_plugins(*paths)


def test_library_gets_the_same_helper_by_name(tmp_path):
    write_files(tmp_path / "a", {"nets/__init__.py": "", "nets/parts.py": "class Part: ..."})
    body = "return pkgutil.resolve_name('nets.parts:Part') is Part"
    load_plugins(write_plugin(tmp_path / "a", "import pkgutil; from nets.parts import Part", body))
    assert method_named("a").read_value() is True


def test_plugin_named_after_a_library_imports_the_library(tmp_path):
    path = write_plugin(tmp_path / "a", "import random", "return random")
    load_plugins(path.rename(path.with_name("random.py")))
    assert method_named("a").read_value() is random


def test_directory_without_init_does_not_hide_a_library(tmp_path):
    write_files(tmp_path / "a", {"random/notes.txt": ""})
    load_plugins(write_plugin(tmp_path / "a", "import random", "return random"))
    assert method_named("a").read_value() is random


def test_plugins_load_beside_a_module_whose_name_is_none(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "unnamed", module := ModuleType("unnamed"))
    module.__name__ = None
    assert load_plugins(*(write_plugin(tmp_path / name) for name in "ab")) == ["a", "b"]


def test_pickle_from_another_location_of_the_plugin_loads(tmp_path):
    write_files(tmp_path / "a", {"helpers.py": "class Statistics: ..."})
    load_plugins(write_plugin(tmp_path / "a", "import helpers", "return helpers.Statistics"))
    content = f"c{get_package_name(tmp_path / 'old/plugin.py')}.helpers\nStatistics\n.".encode()
    assert pickle.loads(content) is method_named("a").read_value()


def test_edited_helper_is_imported_again(tmp_path):
    path = write_plugin(tmp_path / "a", "", "import helpers; return helpers.VALUE")
    for value in (1, 2):
        write_files(path.parent, {"helpers.py": f"VALUE = {value}"})
        load_plugins(path)
        assert method_named("a").read_value() == value


def test_data_loader_worker_gets_the_plugins_helper(tmp_path):
    paths = []
    for name in "ab":
        write_files(tmp_path / name, {"helpers.py": f"OWNER = {name!r}"})
        paths.append(write_plugin(tmp_path / name, "", "import helpers; return helpers.OWNER"))
    load_plugins(*paths)
    loader = DataLoader(
        ["a", "b"],
        batch_size=None,
        num_workers=1,
        collate_fn=lambda name: method_named(name).read_value(),
        multiprocessing_context="fork",
    )
    assert list(loader) == ["a", "b"]


def test_imported_method_class_adds_no_row(tmp_path):
    example = shutil.copy(ROOT / "examples/voxel_lift.py", tmp_path)
    source = "from voxel_lift import VoxelLift\nclass Wide(VoxelLift):\n    name = 'wide'"
    write_files(tmp_path, {"wide.py": source})
    assert load_plugins(tmp_path / "wide.py") == ["wide"]
    assert load_plugins(example, tmp_path / "wide.py") == ["voxel-lift", "wide"]


def test_class_built_by_a_helper_function_adds_a_row(tmp_path):
    factory = """
from reconbench.methods.onet import ONet
def make_method(row_name):
    class Variant(ONet):
        name = row_name
    return Variant
"""
    plugin = "from factory import make_method\nNarrow = make_method('narrow')"
    write_files(tmp_path, {"factory.py": factory, "variants.py": plugin})
    assert load_plugins(tmp_path / "variants.py") == ["narrow"]


def test_two_classes_with_one_name_are_refused(tmp_path):
    path = write_plugin(tmp_path / "a")
    path.write_text(f"{path.read_text()}\nclass Copy(Mine):\n    name = 'a'")
    with pytest.raises(UserError, match="Mine and Copy both have name = 'a'"):
        load_plugins(path)
