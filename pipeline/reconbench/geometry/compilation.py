"""The decorator of every Numba kernel, with a disk cache that follows what the kernel uses.

Numba compiles global constants and called kernels into a kernel, but invalidates its cache only
when the kernel's own file changes. Here the cache files are named after a digest of those values.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.extending import is_jitted

LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}
DIGEST_LENGTH = 12


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a caching `numba.njit` decorator, with `options` added to the package's defaults."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if is_jitted(kernel):  # NUMBA_DISABLE_JIT leaves the plain function
            vars(kernel)["_cache"] = _KernelCache(kernel)  # as `cache=True` would set it
        return kernel

    return decorate


class _KernelCache(NullCache):
    """A cache that is opened at the first call, when all the kernel's globals are defined."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        return self._disk_cache.load_overload(signature, target_context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only a later compilation
            self._disk_cache.save_overload(signature, result)
            self._delete_outdated_files()

    @cached_property
    def _disk_cache(self) -> Any:
        content = b"\0".join(_serialise_dependencies(self.kernel, (), set()))
        function = self.kernel.py_func
        function.__qualname__ += f"_{hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]}"
        try:
            return FunctionCache(function)
        except RuntimeError:  # no cache directory is writable, so every process compiles
            return NullCache()

    def _delete_outdated_files(self) -> None:
        """Delete this Python's files for other digests or line numbers of the kernel."""
        if directory := self._disk_cache.cache_path:
            code, name = self.kernel.py_func.__code__, self.kernel.py_func.__qualname__
            current = f"{Path(code.co_filename).stem}.{name}"
            python = f"py{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"
            pattern = f"{current[:-DIGEST_LENGTH]}{'[0-9a-f]' * DIGEST_LENGTH}-*.{python}.*nb[ci]"
            for path in Path(directory).glob(pattern):
                if not path.name.startswith(f"{current}-{code.co_firstlineno}."):
                    path.unlink(missing_ok=True)


def _serialise_dependencies(
    value: Any, names: tuple[str, ...], visited: set[object]
) -> Iterator[bytes]:
    """Serialise `value` and all that it refers to. Of a module, only the attributes `names`."""
    children: list[Any] = []
    if is_jitted(value):
        options = value.targetoptions.items()
        children = [(key, sorted(item) if isinstance(item, set) else item) for key, item in options]
        children = [*sorted(children), value.py_func]
    elif isinstance(value, FunctionType) and not _is_library(value.__module__):
        yield value.__name__.encode()
        if value not in visited:
            visited.add(value)
            names = tuple(_list_names(value.__code__))
            children = [value.__code__, value.__defaults__]
            children += [cell.cell_contents for cell in value.__closure__ or ()]
            children += [value.__globals__.get(name) for name in names]
    elif isinstance(value, CodeType):
        yield value.co_code
        children = [value.co_names, value.co_consts]
    elif isinstance(value, ModuleType):
        yield value.__name__.encode()
        if not _is_library(value.__name__) and (value, names) not in visited:
            visited.add((value, names))
            children = [vars(value).get(name) for name in names]
    elif isinstance(value, tuple):
        yield f"{len(value)} {getattr(value, '_fields', '')}".encode()
        children = list(value)
    else:
        yield pickle.dumps(value)
    for child in children:
        yield from _serialise_dependencies(child, names, visited)


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in LIBRARIES
