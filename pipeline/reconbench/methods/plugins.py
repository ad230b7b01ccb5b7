"""Users' own methods: in files that they name, or in packages with an entry point."""

import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from reconbench.errors import BadFileError, UserError
from reconbench.methods.base import Method
from reconbench.plugin_imports import PLUGINS
from reconbench.startup import load_module

ENTRY_POINTS = "reconbench.methods"
NAME = re.compile(r"[a-zA-Z0-9][\w-]{0,59}", re.ASCII)
NAME_RULE = "use letters, digits, - and _"


def methods_in(path: Path) -> dict[str, type[Method]]:
    """Run the plugin's file, and return the `Method` classes that it defines with a `name`."""
    if path.suffix != ".py" or not path.is_file():
        raise BadFileError(path, "not a Python file")
    methods: dict[str, type[Method]] = {}
    for method_class in _list_method_classes(load_module(str(path.resolve()))):
        _check(name := method_class.name, method_class, path)
        if (first := methods.setdefault(name, method_class)) is not method_class:
            raise BadFileError(
                path, f"{first.__name__} and {method_class.__name__} both have name = {name!r}"
            )
    if not methods:
        raise BadFileError(
            path,
            'defines no method: subclass `Method`, and give it a name = "…". '
            "A class that the file only imports does not count.",
        )
    return methods


def _list_method_classes(module: ModuleType) -> list[type[Method]]:
    def is_imported(method_class: type) -> bool:
        # A class that a helper's function builds has the helper as `__module__`, but is not in it.
        origin = sys.modules.get(method_class.__module__, module)
        return origin is not module and any(
            value is method_class for value in vars(origin).values()
        )

    return [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Method)
        and "name" in vars(value)
        and not is_imported(value)
    ]


@cache
def installed() -> dict[str, metadata.EntryPoint]:
    return {each.name: each for each in metadata.entry_points(group=ENTRY_POINTS)}


def plugged_in(name: str) -> tuple[type[Method], str]:
    """A method from a file that has been loaded, or from a package; and that file or module."""
    for file, plugin in reversed(PLUGINS.items()):
        for method_class in _list_method_classes(plugin.module):
            if method_class.name == name:
                return method_class, file
    if not (point := installed().get(name)):
        raise UserError(
            f"the method {name} is not built in; name its file with --plugin, or in `plugins`"
        )
    load_module(point.module)
    _check(name, kind := point.load(), point.value)
    return kind, f"{point.module}:{point.attr}"


def _check(name: str, kind: object, where: object) -> None:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise BadFileError(where, f"{name!r} cannot name a method; {NAME_RULE}")
    if not (isinstance(kind, type) and issubclass(kind, Method) and hasattr(kind, "Settings")):
        raise BadFileError(where, f"{name} must be a subclass of `Method` with a `Settings` class")
    try:
        kind.Settings()
    except ValueError:
        raise BadFileError(
            where, f"each of the `Settings` of {name} needs a valid default"
        ) from None
