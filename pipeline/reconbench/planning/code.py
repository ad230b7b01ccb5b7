"""Digests of the source code that a job runs, so that an edit reruns what it affects.

A root is a module's dotted name, with or without `:Class`, or the absolute path of a plugin.
"""

import ast
import importlib.util
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from reconbench.digests import digest
from reconbench.machine import JOB_ENVIRONMENT
from reconbench.planning.syntax import list_imports, list_prefixes, strip_docstrings

ROOT = Path(__file__).parents[2]
PACKAGE = "reconbench"
REGISTRY = f"{PACKAGE}.methods"  # an entry of its METHODS is in the keys of that method alone
# These decide which code a plugin runs, and are in the keys of plugins alone.
PLUGIN_LOADERS = (f"{PACKAGE}.methods.plugins", f"{PACKAGE}.plugin_imports")
# These move, name and report results, and cannot change them.
PLUMBING = {PACKAGE, *PLUGIN_LOADERS} | {
    f"{PACKAGE}.{name}"
    for name in (
        "errors",
        "machine",
        "records",
        "startup",
        "data.downloads",
        "data.hub",
        "training.leases",
        "training.stopping",
        "stages.runner",
    )
}


class Source(NamedTuple):
    """A module or data file of the package, as it was when the keys were computed."""

    digest: str  # ignores comments, docstrings and layout
    crc: int
    dependencies: list[str]  # modules by dotted name, and data files by path
    methods: dict[str, str]  # the entries of METHODS, in the registry alone


@cache
def code_digest(*roots: str) -> str:
    """Return a digest of `roots` and of the code and data files that they use, directly or not."""
    sources = [read_module(name).digest for name in _list_package_sources(roots)]
    classes = [root for root in roots if _get_module(root) != root]
    methods = [entry for entry in read_module(REGISTRY).methods.items() if entry[1] in classes]
    plugins = [key.digest for key in _compute_plugin_keys(roots)]
    loaders = [read_module(name).digest for name in PLUGIN_LOADERS if plugins]
    return digest(sorted(sources), classes, sorted(methods), plugins, loaders, JOB_ENVIRONMENT)


def sources_of(*roots: str) -> list[str]:
    """Return what `code_digest` covers, other than the data files of plugins."""
    plugin_files = {str(path) for key in _compute_plugin_keys(roots) for path in key.inputs.sources}
    return sorted(_list_package_sources(roots) | plugin_files)


def bytes_digest(sources: list[str], as_planned: bool = False) -> str:
    """Of the files as they are now, or as they were when their code was read for the keys."""
    if not as_planned:
        return digest([zlib.crc32(_get_path(source).read_bytes()) for source in sources])
    return digest([_get_planned_crc(source) for source in sources])


def describe_plugins(*roots: str) -> list[dict[str, Any]]:
    """Return the argument of `watch_plugins`, as JSON values for a job's specification."""
    return [key.to_spec() for key in _compute_plugin_keys(roots)]


@contextmanager
def watch_plugins(specs: list[dict[str, Any]]) -> Iterator[None]:
    """Verify or record the files that plugins read within the block, which must import them too."""
    with ExitStack() as stack:
        for spec in specs:
            stack.enter_context(_import_plugin_records().watch_plugin(spec))
        yield


def clear_plugin_caches() -> None:
    """Make the next plan in this process read the plugins' files again."""
    _import_plugin_records().clear_plugin_keys()
    code_digest.cache_clear()


@cache
def read_module(name: str) -> Source:
    """Read a module of the package by its dotted name, or one of its data files by its path."""
    path = _get_path(name)
    content = path.read_bytes()
    if name not in modules():
        return Source(digest(content.hex()), zlib.crc32(content), [], {})
    strip_docstrings(tree := ast.parse(content))
    methods = _pop_methods(tree) if name == REGISTRY else {}
    code = ast.unparse(tree)
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    imports = [importlib.util.resolve_name(target, package) for target in list_imports(tree)]
    data_files = [str(file) for file in _list_data_files(path.parent) if file.name in code]
    dependencies = [*_select_modules([name, *imports]), *data_files]
    return Source(digest(name, code), zlib.crc32(content), dependencies, methods)


@cache
def modules() -> dict[str, Path]:
    """Every module of the package, by its dotted name."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / PACKAGE).rglob("*.py")
    }


def _list_package_sources(roots: tuple[str, ...]) -> set[str]:
    pending = [name for name in map(_get_module, roots) if name in modules()]
    for key in _compute_plugin_keys(roots):
        pending += _select_modules(key.inputs.module_names)
    found = set()
    while pending:
        if (name := pending.pop()) not in found and name not in PLUMBING:
            found.add(name)
            pending += read_module(name).dependencies
    return found


def _select_modules(imports: Iterable[str]) -> set[str]:
    """Return the modules of the package that `imports` run, their parent packages included."""
    return {prefix for name in imports for prefix in list_prefixes(name) if prefix in modules()}


@cache
def _list_data_files(directory: Path) -> list[Path]:
    """Return the files in `directory` other than modules, with those in its data directories."""
    files = []
    for path in directory.glob("[!._]*"):
        if path.is_file() and path.suffix != ".py":
            files.append(path)
        elif path.is_dir() and not (path / "__init__.py").exists():
            files += _list_data_files(path)
    return files


def _pop_methods(tree: ast.Module) -> dict[str, str]:
    """Remove the assignment of METHODS from `tree`, and return its value."""
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "METHODS":
            tree.body.remove(node)
            return ast.literal_eval(node.value)
    return {}


def _compute_plugin_keys(roots: tuple[str, ...]) -> list[Any]:
    plugins = [name for name in map(_get_module, roots) if name not in modules()]
    return [_import_plugin_records().compute_plugin_key(plugin) for plugin in plugins]


def _get_planned_crc(source: str) -> int:
    if source.endswith(".py"):
        return _import_plugin_records().read_source(Path(source)).crc
    return read_module(source).crc


def _get_module(root: str) -> str:
    return root if root.endswith(".py") else root.partition(":")[0]


def _get_path(source: str) -> Path:
    return modules().get(source) or Path(source)


def _import_plugin_records() -> ModuleType:
    """Import it late, since most jobs have no plugin."""
    from reconbench.planning import plugin_records

    return plugin_records
