"""Digests of values and files, and random streams named by values."""

import hashlib
import json
from pathlib import Path

import numpy as np


def digest(*values: object) -> str:
    """Twelve hex digits that depend only on the JSON form of `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def random_stream(*names: object) -> np.random.Generator:
    """A generator fixed by `names`, so that no result depends on the order of the work."""
    return np.random.default_rng(int(digest(*names), 16))
