"""Reading the YAML or JSON files that hold a user's settings."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from reconbench.errors import BadFileError
from reconbench.files import read_users_text
from reconbench.planning.checking import merged

MAX_CONFIG_BYTES = 2**20
MAX_DEPTH = 32
MAX_NODE_COUNT = 100_000  # counted with every alias expanded
DEPTH_ERROR = f"nested deeper than the limit of {MAX_DEPTH} levels, or an anchor contains itself"
SYNTAX_ERROR_CAUSES = {  # those that the parser's own message does not name
    r"^ *\t": "starts with a tab; indent with spaces",
    r"[:-]\xa0|^ *\xa0": "holds a non-breaking space; replace it with a plain space",
    r"^```": "a Markdown code fence; delete that line",
    r"^[\w-]+\s*=|^ *[\w-]+:\S": "expected `name: value`, with a colon and a space",
}


class _LosslessLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """A YAML loader that leaves a scalar as text unless its converted value is spelled the same.

    YAML 1.1 reads the names `no`, `010`, `1.10` and `2024-05-01` as False, 8, 1.1 and a date.
    The settings' own types convert such text wherever they expect a number or a boolean.
    """

    def __init__(self, content: bytes) -> None:
        # The C parser accepts tabs between tokens, as YAML allows. The C composer has no
        # recursion limit, and would crash on a deeply nested file.
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)

    def construct_lossless_scalar(self, node: yaml.ScalarNode) -> Any:
        try:
            value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        except ValueError:
            return node.value
        return value if str(value).lower() == node.value.lower() else node.value


for _type_name in ("bool", "int", "float"):
    _LosslessLoader.add_constructor(
        f"tag:yaml.org,2002:{_type_name}", _LosslessLoader.construct_lossless_scalar
    )
_LosslessLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_config_files(paths: Iterable[Path]) -> dict[str, Any]:
    """Merge the settings in `paths`. Later files override earlier ones."""
    return merged(*map(_read_config_file, paths))


def _read_config_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise BadFileError(path, "no such configuration file")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise BadFileError(path, f"larger than the limit of {MAX_CONFIG_BYTES >> 20} MiB")
    try:
        loader = _LosslessLoader(path.read_bytes())
        if (root := loader.get_single_node()) is None:
            return {}
        _validate_nodes(path, root)
        config = loader.construct_document(root)
    except RecursionError:
        raise BadFileError(path, DEPTH_ERROR) from None
    except yaml.reader.ReaderError as error:
        cause = f"not UTF-8 text at offset {error.position} ({error.reason}); save it as UTF-8"
        raise BadFileError(path, cause) from None
    except yaml.MarkedYAMLError as error:
        raise BadFileError(path, _describe_syntax_error(error, read_users_text(path))) from None
    if not isinstance(config, dict | None):
        raise BadFileError(path, "expected lines of the form `name: value`, with the space")
    return config or {}


def _validate_nodes(path: Path, root: yaml.Node) -> None:
    """Refuse duplicate keys, and documents beyond `MAX_DEPTH` or `MAX_NODE_COUNT`."""
    stack, node_count = [(root, 0)], 0
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise BadFileError(path, DEPTH_ERROR)
        if (node_count := node_count + 1) > MAX_NODE_COUNT:
            raise BadFileError(path, f"holds more than the limit of {MAX_NODE_COUNT:,} values")
        if isinstance(node, yaml.SequenceNode):
            stack += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            line_by_key: dict[str, int] = {}
            for key, child in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise BadFileError(path, f"line {line}: a key must be a plain name")
                if key.value in line_by_key:
                    raise BadFileError(
                        path,
                        f"line {line}: duplicate key {key.value!r}, which line "
                        f"{line_by_key[key.value]} also sets; keep one of them",
                    )
                line_by_key[key.value] = line
                stack.append((child, depth + 1))


def _describe_syntax_error(error: yaml.MarkedYAMLError, text: str) -> str:
    """Name the line and the cause. The line is not quoted, since it may hold a password."""
    line_number = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, line in enumerate(text.splitlines()[:line_number], 1):
        for pattern, cause in SYNTAX_ERROR_CAUSES.items():
            if number >= line_number - 1 and re.search(pattern, line):
                return f"line {number}: {cause}"
    cause = ", ".join(filter(None, [error.context, error.problem]))
    return f"line {line_number}: not valid YAML ({cause})"
