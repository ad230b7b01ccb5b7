"""Reads a pickled .npy file of plain values and numeric arrays, without running anything in it.

Not even NumPy's own constructors are called, since they trust their arguments.
"""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from reconbench.errors import BadFileError

MOST_BYTES = 10**6


class _Call:
    """Stands for a call to NumPy, and only remembers what it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.split(".")[0] != "numpy" or name not in (
            "ndarray",
            "dtype",
            "_reconstruct",
            "scalar",
        ):
            raise ValueError(f"it asks for {module}.{name}, which is not run")
        return type(name, (_Call,), {})


def read_pickled(path: Path) -> Any:
    """Arrays come back as nested lists."""
    if path.stat().st_size > MOST_BYTES:
        raise BadFileError(path, f"larger than the limit of {MOST_BYTES:,} bytes")
    try:
        file = io.BytesIO(path.read_bytes())
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        pickled = file.read()
        for operation, argument, _ in pickletools.genops(pickled):
            # Unpickling allocates what these declare, before it finds the file too short.
            if operation.name.endswith(("PUT", "FRAME")) and int(str(argument)) > MOST_BYTES:
                raise ValueError("it declares more than it holds")
        return _plain(_Unpickler(io.BytesIO(pickled)).load(), iter(range(MOST_BYTES)))
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BadFileError(path, f"not a saved dictionary of arrays ({error})") from None


def _plain(value: Any, allowance: Any) -> Any:
    next(allowance)  # lists that share their items could otherwise unfold without end
    if isinstance(value, dict):
        return {key: _plain(item, allowance) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, allowance) for item in value]
    if type(value).__name__ == "scalar":
        return _numbers(*value.arguments).item()
    if isinstance(value, _Call):
        _, shape, kind, is_fortran, data = value.state
        if isinstance(data, list):
            return _plain(data if shape else data[0], allowance)
        return _numbers(kind, data).reshape(shape, order="F" if is_fortran else "C").tolist()
    return value


def _numbers(kind: _Call, data: bytes) -> np.ndarray:
    dtype = np.dtype(f"{kind.state[1]}{kind.arguments[0]}")
    if dtype.kind not in "uif" or not 0 < len(data) <= 1024:
        raise ValueError(f"it holds an array of {len(data)} bytes of {dtype}")
    return np.frombuffer(data, dtype)
