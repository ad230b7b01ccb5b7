"""Which edits to the package, other than to a job's own modules, change the job's code digest."""

import shutil

import pytest

from reconbench.methods import METHODS, module_of
from reconbench.planning import code


@pytest.fixture(scope="module")
def package_copy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    ignore = shutil.ignore_patterns("__pycache__", "bundled")
    return shutil.copytree(code.ROOT / code.PACKAGE, directory / code.PACKAGE, ignore=ignore)


@pytest.fixture
def compute_digest(package_copy, monkeypatch):
    """A function that reads the copy of the package afresh, and returns the digest of a root."""

    def clear_caches():
        for function in (code.modules, code.read_module, code.code_digest):
            function.cache_clear()

    def compute(root):
        clear_caches()
        return code.code_digest(root)

    monkeypatch.setattr(code, "ROOT", package_copy.parent)
    yield compute
    clear_caches()


@pytest.mark.parametrize(
    ("root", "edited_file"),
    [
        ("reconbench.data.furniture", "data/furniture.csv"),
        ("reconbench.data.scenes.robot", "data/scenes/robot.csv"),
        ("reconbench.data.selection", "files.py"),
        ("reconbench.layers.grids", "layers/__init__.py"),
        ("reconbench.training.loop", "training/checkpoints.py"),
    ],
)
def test_edit_changes_digest(package_copy, compute_digest, root, edited_file):
    before = compute_digest(root)
    with (package_copy / edited_file).open("a") as file:
        file.write("VALUE = 1\n")
    assert compute_digest(root) != before


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [("METHODS = {", "METHODS = {'new': 'reconbench.new:New',", False), ("t:ONet", "t:Wide", True)],
)
def test_only_its_own_registry_entry_changes_a_methods_digest(
    package_copy, compute_digest, old, new, is_changed
):
    before = compute_digest(module_of("onet"))
    source = (registry := package_copy / "methods/__init__.py").read_text()
    assert old in source
    registry.write_text(source.replace(old, new))
    assert (compute_digest(module_of("onet")) != before) == is_changed


def test_class_of_a_method_is_in_its_digest(monkeypatch):
    before = code.code_digest(module_of("onet"))
    monkeypatch.setitem(METHODS, "onet", "reconbench.methods.onet:Wide")
    assert code.code_digest(module_of("onet")) != before
