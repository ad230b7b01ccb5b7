"""Reading a source file for a key: its code without comments, docstrings and layout."""

import ast
from collections.abc import Iterator


def strip_docstrings(tree: ast.Module) -> None:
    for node in _iterate_statements(tree):
        for body in _get_blocks(node):
            body[:] = [child for child in body if not _is_docstring(child)] or [ast.Pass()]


def list_imports(tree: ast.Module) -> list[str]:
    """Return every name that may be an imported module. A relative one keeps its leading dots."""
    names = []
    for node in _iterate_statements(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            names += [prefix + alias.name for alias in node.names]
    return names


def list_prefixes(name: str) -> list[str]:
    """Return the modules that importing `name` runs: a, a.b and a.b.c for a.b.c."""
    parts = name.split(".")
    return [".".join(parts[: index + 1]) for index in range(len(parts))]


def _iterate_statements(tree: ast.Module) -> Iterator[ast.AST]:
    """Visit no expressions, which is far quicker than `ast.walk`."""
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        pending += [child for body in _get_blocks(node) for child in body]


def _get_blocks(node: ast.AST) -> list[list[ast.AST]]:
    fields = ("body", "orelse", "finalbody", "handlers", "cases")
    return [body for name in fields if (body := getattr(node, name, None))]


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
