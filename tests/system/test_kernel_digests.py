"""The names of the package's kernels in Numba's cache."""

from helpers import run

SCRIPT = """
import importlib
from numba.extending import is_jitted
from reconbench.planning.code import modules

for name, path in sorted(modules().items()):
    if "compile" in path.read_text() and name.split(".")[1] in ("geometry", "layers", "data"):
        for kernel in filter(is_jitted, vars(importlib.import_module(name)).values()):
            kernel._cache._disk_cache
            print(kernel.py_func.__qualname__)
"""


def test_kernel_names_are_the_same_in_every_process(tmp_path):
    """Otherwise, a kernel would be compiled again by every job."""
    (tmp_path / "list_kernels.py").write_text(SCRIPT)
    first, second = (run("list_kernels", cwd=tmp_path, PYTHONHASHSEED=seed) for seed in "12")
    assert first.returncode == 0 and "posed_cells_" in first.stdout, first.stdout
    assert first.stdout == second.stdout
