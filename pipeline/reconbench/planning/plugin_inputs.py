"""Finding, without training it, the code and data files that a plugin depends on.

They are the files that it read when it was imported, the modules that its code imports, and the
files that its string literals name. `plugin_records` covers any others once a job has read them.
"""

import ast
import glob
import importlib
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from reconbench.digests import digest
from reconbench.file_access import Resource, is_library_file, is_workflow_output, normalise_path
from reconbench.planning.syntax import list_imports, list_prefixes, strip_docstrings
from reconbench.plugin_imports import PLUGINS, load_plugin

MAX_JOINED_LITERALS = 4  # as in directory / ".." / "data" / "v2" / "table.npy"
MAX_LITERAL_LENGTH = 1000
USES_ANCESTORS = re.compile(r"\.parent\.parent|\.parents\[|dirname\([\w.]*dirname\(|\.pardir")
EDITS_SYS_PATH = re.compile(r"sys\.path|from sys import|addsitedir")
IMPORTS_BY_NAME = re.compile(r"import_module|__import__|run_module")
MODULE_PATTERN = re.compile(r"\.*\w[\w.*]*")


@dataclass(frozen=True)
class PluginSource:
    """A Python file of a plugin, as it was when the keys were computed."""

    code: str  # without comments and docstrings
    crc: int
    imports: list[str] = field(default_factory=list)
    literals: frozenset[str] = frozenset()
    patterns: frozenset[str] = frozenset()  # f-strings that may name modules, with * for a field


@dataclass(frozen=True)
class PluginInputs:
    package: str  # the name that those of its modules start with
    package_paths: tuple[Path, ...]  # of an installed package
    directory: Path  # of the plugin's file
    sources: dict[Path, PluginSource]
    data: set[Resource]  # read while it was imported, or named by string literals
    module_names: set[str]  # all that it may import


def find_inputs(root: str) -> PluginInputs:
    """Find the inputs of `root`, which is a plugin's absolute path or a module's dotted name."""
    if root.endswith(".py"):
        plugin = PLUGINS.get(root) or load_plugin(root)
        path, package_name, own_paths = plugin.path, plugin.package, tuple[Path, ...]()
        reads, search_path = set(plugin.import_reads), set(plugin.import_directories)
        written_files = plugin.import_writes
    else:
        path = normalise_path(str(importlib.import_module(root).__file__))
        package = sys.modules[package_name := root.partition(".")[0]]
        own_paths = tuple(map(normalise_path, getattr(package, "__path__", [path])))
        reads, search_path = {Resource(path)}, {directory.parent for directory in own_paths}
        written_files = set()
    search_path.add(next(parent for parent in path.parents if not _is_package(parent)))

    def is_own(file: Path) -> bool:
        is_installed = is_library_file(file) and not any(map(file.is_relative_to, own_paths))
        return not is_installed and not is_workflow_output(file)

    sources: dict[Path, PluginSource] = {}
    named_files, module_names = set[Path](), set[str]() if root.endswith(".py") else {root}
    pending = {resource.path for resource in reads if _is_source(resource.path)}
    while pending:
        sources |= {file: read_source(file) for file in pending}
        named_files, directories = _find_named_paths(sources)
        if any(EDITS_SYS_PATH.search(source.code) for source in sources.values()):
            search_path |= directories
        found = set(named_files)
        for file, names in _list_module_names(sources):
            module_names.update(name for name in names if not name.startswith("."))
            found.update(*(_find_relative_module(name, file) for name in names if name[0] == "."))
        for name in set().union(*map(list_prefixes, module_names)):
            if name.partition(".")[0] != "reconbench":
                found.update(*(_find_module(name, directory) for directory in search_path))
        pending = {file for file in found - sources.keys() if _is_source(file) and is_own(file)}
    data = reads | {Resource(file) for file in named_files - written_files if is_own(file)}
    return PluginInputs(
        package=package_name,
        package_paths=own_paths,
        directory=path.parent,
        sources=sources,
        data={resource for resource in data if resource.path not in sources},
        module_names=module_names,
    )


@cache
def read_source(path: Path) -> PluginSource:
    content = path.read_bytes()
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # reported if the plugin ever imports it
        return PluginSource(digest(content.hex()), zlib.crc32(content))
    strip_docstrings(tree)
    literals, patterns = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            literals.add(node.value)
        elif isinstance(node, ast.JoinedStr):
            texts = [part.value if isinstance(part, ast.Constant) else None for part in node.values]
            pattern = "".join("*" if text is None else str(text) for text in texts)
            patterns.add(re.sub(r"\*+", "*", pattern))
    # A literal such as ".json" may replace the suffix of `__file__`.
    literals |= {path.stem + text for text in literals if re.fullmatch(r"\.\w+", text)}
    return PluginSource(
        ast.unparse(tree),
        zlib.crc32(content),
        list_imports(tree),
        frozenset(filter(_can_be_path, literals)),
        frozenset(patterns),
    )


def _can_be_path(text: str) -> bool:
    return len(text) < MAX_LITERAL_LENGTH and text.isprintable() and text.strip("/") not in "."


def _is_source(path: Path) -> bool:
    return path.suffix == ".py" and os.path.isfile(path)  # noqa: PTH113, as it never raises


def _is_package(directory: Path) -> bool:
    return _is_source(directory / "__init__.py")


def _find_named_paths(sources: dict[Path, PluginSource]) -> tuple[set[Path], set[Path]]:
    """Return the files and directories that joining the literals of `sources` can reach."""
    directories = {path.parent for path in sources}
    for path, source in sources.items():
        if USES_ANCESTORS.search(source.code):
            directories.update(path.parents[1:3])
    literals = {text for source in sources.values() for text in source.literals}
    literals = {os.path.expanduser(text) for text in literals}  # noqa: PTH111, as it never raises
    # What follows a directory in an f-string or a sum starts with a slash.
    names = {text.lstrip("/") for text in literals}
    files, pending = set(), [*directories, Path.cwd()]
    candidates = [text for text in literals if text.startswith("/")]
    for _ in range(MAX_JOINED_LITERALS):
        for directory in pending:
            candidates += [f"{directory}/{name}" for name in _select_present(names, directory)]
        files |= {normalise_path(text) for text in candidates if os.path.isfile(text)}  # noqa: PTH113
        found = {normalise_path(text) for text in candidates if os.path.isdir(text)}  # noqa: PTH112
        pending = [path for path in found - directories if not is_workflow_output(path)]
        directories.update(pending)
        candidates = []
    return files, directories


def _select_present(names: set[str], directory: Path) -> list[str]:
    """Return the relative paths whose first component is in `directory`, with one system call."""
    try:
        entries = {".", "..", *(entry.name for entry in directory.iterdir())}
    except OSError:
        return []
    return [name for name in names if name.partition("/")[0] in entries]


def _list_module_names(sources: dict[Path, PluginSource]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each file's imports, and its literals too if the plugin imports modules by name."""
    is_dynamic = any(IMPORTS_BY_NAME.search(source.code) for source in sources.values())
    for path, source in sources.items():
        texts = (*source.literals, *source.patterns) if is_dynamic else ()
        imports = [name.replace("*", "__init__") for name in source.imports]
        yield path, [*imports, *filter(MODULE_PATTERN.fullmatch, texts)]


def _find_relative_module(name: str, importer: Path) -> list[Path]:
    level = len(name) - len(name.lstrip("."))
    return [
        path
        for directory in importer.parents[level - 1 : level]
        for prefix in ("__init__", *list_prefixes(name[level:]))
        for path in _find_module(prefix, directory)
    ]


def _find_module(name: str, directory: Path) -> list[Path]:
    """Return the files of the module `name` in `directory`. The name may hold wildcards."""
    stem = name.replace(".", "/")
    files = (f"{stem}.py", f"{stem}/__init__.py")
    if "*" in name:
        matches = (glob.glob(file, root_dir=directory) for file in files)  # noqa: PTH207
        return [directory / match for match in itertools.chain(*matches)]
    return [directory / file for file in files if _is_source(directory / file)]
