"""Converts a record's arguments and metrics to names and values that MLflow accepts."""

import json
import posixpath
import re
from collections.abc import Container, Iterator
from typing import Any

from reconbench.digests import digest

MAX_NAME_LENGTH = 250
MAX_PARAMETER_LENGTH = 500


def flatten_parameters(arguments: dict[str, Any]) -> dict[str, str]:
    """Return the nested `arguments` as text values under unique dotted names."""
    parameters: dict[str, str] = {}
    for keys, value in _iterate_leaves(arguments, ()):
        name = ".".join(re.sub(r"[^\w-]", "_", key) for key in keys)
        text = escape_surrogates(value) if isinstance(value, str) else json.dumps(value)
        if len(text) > MAX_PARAMETER_LENGTH or keys == ("shapes",):
            text = f"{len(value)} items, digest {digest(value)}"
        parameters[_make_unique_name(name, keys, parameters)] = text
    return parameters


def list_metrics(events: list[dict[str, Any]]) -> list[tuple[str, float, int, int]]:
    """Return the name, value, time in milliseconds and step of each value in `events`.

    Names are assigned in order of appearance, so they do not change as a record grows.
    """
    names: dict[str, str] = {}
    metrics = []
    for event in events:
        values = event["values"]
        # A valid key comes first, and keeps its name if another key is converted to the same.
        for key in sorted(values, key=lambda key: _replace_invalid_characters(key) != key):
            if key not in names:
                names[key] = _make_unique_name(key, key, names.values())
            metrics.append((names[key], values[key], int(event["time"] * 1000), event["step"]))
    return metrics


def escape_surrogates(text: str) -> str:
    """Make `text` valid UTF-8. A path in another encoding holds surrogates."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def _iterate_leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and keys != ("shapes",):
        for key, item in value.items():
            yield from _iterate_leaves(item, (*keys, key))
    else:
        yield keys, value


def _replace_invalid_characters(name: str) -> str:
    """MLflow requires these characters, and a name that is a normalised relative path."""
    name = re.sub(r"[^/\w.\- :]", "_", name)
    if posixpath.normpath(name) != name or name == "." or name.startswith(("..", "/")):
        return re.sub("[/.]", "_", name) or "_"
    return name


def _make_unique_name(name: str, original: object, used_names: Container[str]) -> str:
    name = _replace_invalid_characters(name)
    if name in used_names or len(name) > MAX_NAME_LENGTH:
        suffix = f"-{digest(original)}"
        return name[: MAX_NAME_LENGTH - len(suffix)] + suffix
    return name
