"""Observing which files a plugin's code reads and writes, through Python's audit events."""

import glob
import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

LIBRARY_DIRECTORIES = tuple(
    f"{path}{os.sep}"
    for directory in (Path(__file__).parent, sysconfig.get_path("stdlib"))
    for path in (directory, Path(directory).resolve())
)
SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/etc/")
GENERATED_DIRECTORY_NAMES = {"work", "results", "__pycache__"}
# These read their own caches, metadata, or source text for tracebacks.
IGNORED_CALLERS = (
    "importlib.metadata.",
    "importlib_metadata.",
    "linecache.",
    "numba.",
    "pkg_resources.",
    "torch._dynamo.",
    "torch._inductor.",
    "triton.",
)
# The directory scans of imports and of globs are not listings that the plugin sees.
SCANNING_FUNCTIONS = {"_fill_cache", "_iglob", "glob", "rglob", "select_wildcard", "rmtree"}


class Resource(NamedTuple):
    """A file's content or, with `pattern`, the names that match it in the directory `path`."""

    path: Path
    pattern: str = ""

    def list_matches(self) -> list[str]:
        """Return the matching relative paths, without hidden and generated ones."""
        return sorted(
            match
            for match in glob.glob(self.pattern, root_dir=self.path, recursive=True)  # noqa: PTH207
            if GENERATED_DIRECTORY_NAMES.isdisjoint(match.split("/"))
        )

    def get_stamp(self) -> object:
        """Return a value that is quick to get and changes whenever the resource does."""
        if self.pattern:
            return self.list_matches()
        try:
            status = self.path.stat()
        except OSError:
            return None
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def is_library_file(path: str | Path) -> bool:
    """Whether `path` belongs to Python, an installed library, this package or the system."""
    text = f"{path}{os.sep}"
    is_installed = "/site-packages/" in text or "/dist-packages/" in text
    return is_installed or text.startswith((*LIBRARY_DIRECTORIES, *SYSTEM_DIRECTORIES))


def is_workflow_output(path: Path) -> bool:
    return any(path.is_relative_to(Path.cwd() / name) for name in ("work", "results"))


def normalise_path(path: str | bytes | os.PathLike) -> Path:
    """Make `path` absolute. Links stay, so that a later change of their target is seen."""
    absolute = Path(os.fsdecode(path)).absolute()
    return Path(os.path.realpath(absolute)) if ".." in absolute.parts else absolute


@dataclass(eq=False)
class FileWatcher:
    """Reports the file accesses that are made while code of `package` is on the call stack."""

    package: str
    on_read: Callable[[Resource], None]
    on_write: Callable[[Path], None]  # called once for a path, before it is written
    # Without this, other threads and ordinary imports are left out. Such an import runs only once
    # per process, so what it reads depends on what ran before.
    includes_indirect_reads: bool = True
    own_paths: tuple[Path, ...] = ()  # count as the plugin's even among installed libraries
    written_paths: set[Path] = field(default_factory=set)
    imported_files: set[str] = field(default_factory=set)

    @contextmanager
    def activate(self) -> Iterator[None]:
        _install_hooks()
        _WATCHERS.append(self)
        try:
            yield
        finally:
            _WATCHERS.remove(self)

    def handle_access(self, resource: Resource, action: str, frame: FrameType) -> None:
        path = resource.path
        if is_library_file(path) and not any(map(path.is_relative_to, self.own_paths)):
            return
        if "__pycache__" in path.parts or not self._is_called_by_plugin(frame, action):
            return
        if not resource.pattern and path.is_dir():  # `tempfile` opens directories
            return
        if action == "write":
            if path not in self.written_paths:
                self.written_paths.add(path)
                self.on_write(path)
        elif self.written_paths.isdisjoint((path, *path.parents)):
            if action == "execute" and self.includes_indirect_reads:
                self.imported_files.add(str(path))
            if not (resource.pattern and is_workflow_output(path)):
                self.on_read(resource)

    def _is_called_by_plugin(self, frame: FrameType | None, action: str) -> bool:
        is_called_by_pipeline = False
        while frame:
            module, code = f"{frame.f_globals.get('__name__')}.", frame.f_code
            if module.startswith(f"{self.package}.") or code.co_filename in self.imported_files:
                return True
            if (
                module.startswith(IGNORED_CALLERS)
                or (action == "scan" and code.co_name in SCANNING_FUNCTIONS)
                or (code.co_name == "_find_and_load" and not self.includes_indirect_reads)
                or (code.co_name == "<module>" and is_library_file(code.co_filename))
            ):
                return False
            is_called_by_pipeline |= module.startswith("reconbench.") and module != f"{__name__}."
            frame = frame.f_back
        # A thread pool that was handed a library's function has no frame of its owner.
        is_worker_thread = threading.current_thread() != threading.main_thread()
        return self.includes_indirect_reads and is_worker_thread and not is_called_by_pipeline


_WATCHERS: list[FileWatcher] = []
_HANDLING = threading.local()


def _describe_open(path: Any, mode: str | None, flags: int) -> tuple[Any, str, str]:
    is_write = flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT)
    return path, "", "write" if is_write else "read"


def _describe_exec(code: Any) -> tuple[Any, str, str]:
    filename = getattr(code, "co_filename", "")
    return filename if filename.endswith(".py") else None, "", "execute"


def _describe_glob(pattern: Any, is_recursive: bool, root: Any, *_: Any) -> tuple[Any, str, str]:
    parts = Path(os.fsdecode(root or "."), os.fsdecode(pattern)).parts
    index = next((index for index, part in enumerate(parts) if glob.has_magic(part)), -1)
    return Path(*parts[:index]), "/".join(parts[index:]), "glob"


# For each audit event, a function from its arguments to (path or None, pattern, action).
_EVENTS: dict[str, Callable[..., tuple[Any, str, str]]] = {
    "open": _describe_open,
    "exec": _describe_exec,
    "import": lambda name, extension_file, *_: (extension_file, "", "read"),
    "ctypes.dlopen": lambda name: (name if "/" in str(name) else None, "", "read"),
    "sqlite3.connect": lambda database: (database, "", "read"),
    "os.listdir": lambda path: (path or ".", "*", "scan"),
    "os.scandir": lambda path: (path or ".", "*", "scan"),
    "glob.glob/2": _describe_glob,
    "pathlib.Path.glob": lambda path, pattern: (path, str(pattern), "glob"),
    "pathlib.Path.rglob": lambda path, pattern: (path, f"**/{pattern}", "glob"),
    "os.rename": lambda source, destination, *_: (destination, "", "write"),
    "tempfile.mkdtemp": lambda path: (path, "", "write"),
    f"{__name__}.native_open": lambda path, action: (path, "", action),
}
# These open files in compiled code, which raises no audit event. For each module and function, a
# function from its arguments to (path, action).
_NATIVE_FUNCTIONS: dict[tuple[str, str], Callable[..., tuple[Any, str]]] = {
    **{
        (module, "safe_open"): lambda filename, *_, **__: (filename, "read")
        for module in ("safetensors.numpy", "safetensors.torch", "safetensors")
    },
    **{
        (module, "save_file"): lambda tensors=None, filename=None, *_, **__: (filename, "write")
        for module in ("safetensors.numpy", "safetensors.torch")
    },
    ("h5py._hl.files", "make_fid"): lambda name, mode, *_, **__: (
        name,
        "read" if mode in ("r", "r+") else "write",
    ),
    ("torch", "from_file"): lambda filename, *_, **__: (filename, "read"),
    ("torch", "save"): lambda obj, f, *_, **__: (f, "write"),
    ("torch.jit", "save"): lambda m, f, *_, **__: (f, "write"),
    ("torch.jit", "load"): lambda f, *_, **__: (f, "read"),
}


@cache
def _install_hooks() -> None:
    """Install the hooks, once: an audit hook cannot be removed."""
    for (module_name, name), describe in _NATIVE_FUNCTIONS.items():
        module = importlib.import_module(module_name)
        setattr(module, name, _add_audit_event(getattr(module, name), describe))
    sys.addaudithook(_handle_event)


def _add_audit_event(function: Callable[..., Any], describe: Callable[..., Any]) -> Any:
    @wraps(function, updated=())
    def call_audited(*arguments: Any, **keywords: Any) -> Any:
        sys.audit(f"{__name__}.native_open", *describe(*arguments, **keywords))
        return function(*arguments, **keywords)

    return call_audited


def _handle_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _WATCHERS or event not in _EVENTS or getattr(_HANDLING, "is_active", False):
        return
    path, pattern, action = _EVENTS[event](*arguments)
    if isinstance(path, str | bytes | os.PathLike):  # not a descriptor or a file object
        _HANDLING.is_active = True  # the callbacks open files too
        try:
            resource = Resource(normalise_path(path), pattern)
            for watcher in _WATCHERS:
                watcher.handle_access(resource, action, sys._getframe())
        finally:
            _HANDLING.is_active = False
