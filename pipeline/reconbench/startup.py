"""Importing modules quickly, users' own files among them."""

import gc
import importlib
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from reconbench.errors import BadFileError


@contextmanager
def importing() -> Iterator[None]:
    """Modules live until exit, and searching them for garbage is a quarter of a short job."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_module(name: str) -> ModuleType:
    """Import `name`: a plugin's absolute path, or a dotted name with an optional `:Class`."""
    try:
        if name.endswith(".py"):
            from reconbench.plugin_imports import load_plugin

            return load_plugin(name).module
        return importlib.import_module(name.partition(":")[0])
    except Exception as error:
        if name.startswith("reconbench."):
            raise
        raise BadFileError(name, where_it_failed(error)) from None


def where_it_failed(error: Exception) -> str:
    """The error, with the last line of the user's own code that led to it."""
    libraries = (
        str(Path(__file__).parent),
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
        "<",
    )
    own = [
        each
        for each in traceback.extract_tb(error.__traceback__)
        if not each.filename.startswith(libraries)
    ]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
