"""Plugins in processes of their own."""

from helpers import run
from plugin_projects import write_files, write_plugin

SPAWNING_SCRIPT = """
import multiprocessing, operator, pathlib
from reconbench.methods.plugins import methods_in

if __name__ == "__main__":
    methods = [methods_in(pathlib.Path(name, "plugin.py"))[name] for name in "ab"]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(operator.call, [method.read_value() for method in methods]))
"""


def test_workflow_gives_each_plugin_its_own_helper(tmp_path):
    for name in "ab":
        write_files(tmp_path / name, {"helpers.py": f"OWNER = {name!r}"})
        write_plugin(tmp_path / name, f"import helpers; assert helpers.OWNER == {name!r}")
    settings = ["preset=smoke", "plugins=a/plugin.py,b/plugin.py", "methods=a,b"]
    arguments = ["run", "-n", "results/table1.csv", "--config", *settings]
    output = run("reconbench", *arguments, cwd=tmp_path).stdout
    assert "work/train/a-seed0-" in output and "work/train/b-seed0-" in output


def test_spawned_worker_gets_each_plugins_helper(tmp_path):
    for name in "ab":
        write_files(tmp_path / name, {"helpers.py": f"def get_owner(): return {name!r}"})
        write_plugin(tmp_path / name, lazily="import helpers; return helpers.get_owner")
    write_files(tmp_path, {"spawning.py": SPAWNING_SCRIPT})
    assert run("spawning", cwd=tmp_path).stdout.strip() == "['a', 'b']"
