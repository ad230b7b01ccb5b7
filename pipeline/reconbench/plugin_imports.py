"""Importing a plugin's file, and its helper modules, into a package of their own.

The `import` statements of these modules search the plugin's directories first, as those of a script
would. A helper therefore never replaces, and is never replaced by, another module of its name.
"""

import builtins
import hashlib
import importlib
import importlib.util
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from reconbench.file_access import FileWatcher, Resource, is_library_file, normalise_path

# The plugins' packages are subpackages of this module, and the environment names their files. A
# spawned worker process can thus import them when it unpickles their objects.
__path__: list[str] = []
FILE_VARIABLE_PREFIX = "RECONBENCH_PLUGIN_FILE_"

# By file. Only the last, which was loaded latest, has plain module names and sys.path entries.
PLUGINS: dict[str, "Plugin"] = {}
_KNOWN_SYS_PATH: list[str] = []  # sys.path when its new entries were last assigned to a plugin


def load_plugin(file: str) -> "Plugin":
    """Return the plugin at the absolute path `file`, run again if a file that it read changed."""
    if PLUGINS:
        _get_latest_plugin().withdraw_global_names()
    plugin = PLUGINS.pop(file, None)
    if plugin and plugin.is_current():
        PLUGINS[file] = plugin
        plugin.publish_global_names()
        return plugin
    plugin = _execute_plugin(file)
    if plugin.has_created_files:
        # It has filled a cache, say, and so reads other files now than at every later import.
        PLUGINS.pop(file).withdraw_global_names()
        plugin = _execute_plugin(file)
    return plugin


def _execute_plugin(file: str) -> "Plugin":
    plugin = PLUGINS[file] = Plugin(Path(file))
    try:
        plugin.execute()
    except BaseException:
        PLUGINS.pop(file).withdraw_global_names()
        raise
    return plugin


def _get_latest_plugin() -> "Plugin":
    return next(reversed(PLUGINS.values()))


def get_package_name(path: Path) -> str:
    return f"{__name__}.p{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"


class Plugin:
    """A plugin's file, with the modules that it imports from its own directories."""

    module: ModuleType
    # As they were at the end of `execute`, so that keys do not depend on what has run since.
    import_reads: list[Resource]
    import_writes: set[Path]
    import_directories: list[Path]
    has_created_files: bool  # other than logs and temporary files

    def __init__(self, path: Path) -> None:
        self.path = path
        self.package = get_package_name(path)
        os.environ[FILE_VARIABLE_PREFIX + self.package.rpartition(".")[2]] = str(path)
        self.search_path = [str(path.parent)]  # with what the plugin adds to sys.path, in order
        self.builtins = vars(builtins) | {"__import__": self._run_import_statement}
        self._stamps: dict[Resource, object] = {}
        self._sys_path_entries: list[str] = []  # those that are in sys.path for this plugin
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self._import_module, __getattr__=partial(getattr, importlib)
        )

    def execute(self) -> None:
        for name in [name for name in sys.modules if name.startswith(self.package)]:
            del sys.modules[name]
        importlib.invalidate_caches()
        package_spec = ModuleSpec(self.package, None, is_package=True)
        package_spec.submodule_search_locations = self.search_path
        sys.modules[self.package] = importlib.util.module_from_spec(package_spec)
        self.publish_global_names()
        name = f"{self.package}.{self.path.stem.replace('.', '_')}"
        loader = _PluginLoader(name, str(self.path), self)
        spec: Any = importlib.util.spec_from_file_location(name, self.path, loader=loader)
        self.module = sys.modules[name] = importlib.util.module_from_spec(spec)
        existed: dict[Path, bool] = {}  # by written path
        watcher = FileWatcher(
            self.package,
            self.note_read,
            lambda path: existed.update({path: path.exists()}),
            includes_indirect_reads=False,
        )
        with watcher.activate():
            loader.exec_module(self.module)
        self._update_search_path()
        for path in existed:
            self._stamps.pop(Resource(path), None)
        self.import_reads, self.import_writes = list(self._stamps), set(existed)
        self.has_created_files = any(
            not existed[path] and path.is_file() and path.suffix != ".log" for path in existed
        )
        self.import_directories = list(map(Path, self.search_path))

    def note_read(self, resource: Resource) -> None:
        self._stamps.setdefault(resource, resource.get_stamp())

    def is_current(self) -> bool:
        return all(resource.get_stamp() == stamp for resource, stamp in self._stamps.items())

    def publish_global_names(self) -> None:
        """Make the helpers importable by their plain names too, as `pickle` or Hydra may need."""
        self._sys_path_entries = [entry for entry in self.search_path if entry not in sys.path]
        sys.path += self._sys_path_entries
        _KNOWN_SYS_PATH[:] = sys.path
        for name in sorted(name for name in sys.modules if name.startswith(f"{self.package}.")):
            self.publish_module(sys.modules[name])

    def publish_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(f"{self.package}.")
        top_level_name = name.partition(".")[0]
        is_free = top_level_name not in sys.modules and not self._is_installed(top_level_name)
        if self is _get_latest_plugin() and (
            is_free or self._owns(sys.modules.get(top_level_name))
        ):
            sys.modules.setdefault(name, module)

    def withdraw_global_names(self) -> None:
        """Remove the plain names and `sys.path` entries, which the next plugin must not find."""
        for name, module in list(sys.modules.items()):
            if not name.startswith(self.package) and self._owns(module):
                del sys.modules[name]
        while self._sys_path_entries:
            if (entry := self._sys_path_entries.pop()) in sys.path:
                sys.path.remove(entry)
        _KNOWN_SYS_PATH[:] = sys.path

    def _owns(self, module: object) -> bool:
        name = vars(module).get("__name__") if type(module) is ModuleType else None
        return isinstance(name, str) and name.startswith(self.package)

    def _run_import_statement(
        self,
        name: str,
        globals: dict[str, Any] | None = None,  # as `__import__` names its parameters
        locals: dict[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top_level_name = name.partition(".")[0]
        self._update_search_path()
        # Compiled code passes an empty list, and then looks for the plain name in sys.modules.
        if level or fromlist == [] or not self._is_helper(top_level_name, globals or {}):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            _KNOWN_SYS_PATH[:] = sys.path  # what a library adds is not the plugin's
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist or ())
        return module if fromlist else sys.modules[f"{self.package}.{top_level_name}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        self._update_search_path()
        name = importlib.util.resolve_name(name, package)
        is_helper = self._is_helper(name.partition(".")[0], sys._getframe(1).f_globals)
        return importlib.import_module(f"{self.package}.{name}" if is_helper else name)

    def _is_helper(self, name: str, importer_globals: dict[str, Any]) -> bool:
        """Whether the top-level module `name` is to come from the plugin's own directories."""
        if name == "reconbench" or not (spec := PathFinder.find_spec(name, self.search_path)):
            return False
        preferred = self.search_path[: self.search_path.index(str(self.path.parent)) + 1]
        # An installed module beats a directory with no __init__.py, a module in a directory that
        # was appended to sys.path, the plugin's file and the importing file.
        is_preferred = (
            spec.origin
            and spec.origin not in (str(self.path), importer_globals.get("__file__"))
            and PathFinder.find_spec(name, preferred)
        )
        return bool(is_preferred) or not self._is_installed(name)

    def _is_installed(self, name: str) -> bool:
        """Whether `name` can be imported without the directories of any plugin."""
        directories = {*self.search_path, *_get_latest_plugin()._sys_path_entries}
        entries = [
            entry for entry in sys.path if directories.isdisjoint({entry, _normalise_entry(entry)})
        ]
        specs = (
            finder.find_spec(name, entries if finder is PathFinder else None)
            for finder in sys.meta_path
        )
        return any(spec and spec.origin for spec in specs)

    def _update_search_path(self) -> None:
        """Adopt the entries that are new in `sys.path`, which the plugin's code has just added."""
        if sys.path == _KNOWN_SYS_PATH:
            return
        new_entries = Counter(sys.path) - Counter(_KNOWN_SYS_PATH)
        inserted_count, is_appended = 0, False
        for entry in sys.path:
            if entry in new_entries and not is_library_file(directory := _normalise_entry(entry)):
                self._sys_path_entries.append(entry)
                if directory not in self.search_path:
                    index = len(self.search_path) if is_appended else inserted_count
                    self.search_path.insert(index, directory)
                    inserted_count += 1
                del new_entries[entry]
            is_appended |= [entry] == _KNOWN_SYS_PATH[-1:]
        _KNOWN_SYS_PATH[:] = sys.path


def _normalise_entry(entry: str) -> str:
    return str(normalise_path(entry))


class _PluginLoader(SourceFileLoader):
    """Runs a module with its plugin's `__import__`."""

    def __init__(self, name: str, path: str, plugin: Plugin) -> None:
        super().__init__(name, path)
        self.plugin = plugin

    def get_code(self, name: str) -> CodeType:
        # A .pyc file would hide an edit within the same second that keeps the file's size.
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        self.plugin.note_read(Resource(Path(self.path)))
        self.plugin.publish_module(module)
        vars(module)["__builtins__"] = self.plugin.builtins
        super().exec_module(module)


class _MovedPluginLoader(Loader):
    """Resolves the module names in a pickle that the plugin wrote when it had another path."""

    def exec_module(self, module: ModuleType) -> None:
        _, *helper_parts = module.__name__.removeprefix(f"{__name__}.").split(".")
        current_name = ".".join([_get_latest_plugin().package, *helper_parts])
        sys.modules[module.__name__] = importlib.import_module(current_name)


class _PluginFinder:
    """Finds the modules within the plugins' packages."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        identifier, _, helper_name = name.removeprefix(f"{__name__}.").partition(".")
        if not (file := os.environ.get(FILE_VARIABLE_PREFIX + identifier)):
            return ModuleSpec(name, _MovedPluginLoader()) if PLUGINS else None
        plugin = PLUGINS.get(file) or load_plugin(file)
        if not helper_name:
            return sys.modules[plugin.package].__spec__
        spec = PathFinder.find_spec(name, path)
        if not spec and "." not in helper_name and multiprocessing.parent_process():
            spec = PathFinder.find_spec(name, sys.path)  # has the entries added in the parent
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PluginLoader(name, spec.loader.path, plugin)
        return spec


sys.meta_path.insert(0, _PluginFinder)
