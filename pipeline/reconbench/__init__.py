"""Train, score and compare 3D reconstruction methods."""

import importlib
from typing import Any

__version__ = "0.1.0"
# Each is imported when it is first used, since most need PyTorch.
_API = {
    "inspect": "commands.inspect",
    "reconstruct": "commands.reconstruct",
    "Reconstructor": "commands.reconstruct",
    "score": "scoring.pairs",
    "render": "commands.render",
    "check": "commands.check",
    "UserError": "errors",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_API[name]}"), name)
