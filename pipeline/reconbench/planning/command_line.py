"""The settings among Snakemake's command-line arguments."""

import re

import yaml

from reconbench.errors import UserError

CONFIG_OPTIONS = ("--config", "-C")
CONFIG_FILE_OPTIONS = ("--configfile", "--configfiles")
CONFIG_FILES_VARIABLE = "RECONBENCH_CONFIG_FILES"  # a JSON list, from `reconbench run`


def extract_option(
    arguments: list[str], option_names: tuple[str, ...]
) -> tuple[list[list[str]], list[str]]:
    """Return the values of each use of an option with any number of values, and the other words."""
    uses: list[list[str]] = []
    remaining: list[str] = []
    is_collecting = False
    for word in arguments:
        name, separator, value = word.partition("=")
        if name in option_names:
            uses.append([value] if separator else [])
            is_collecting = not separator
        elif is_collecting and not word.startswith("-"):
            uses[-1].append(word)
        else:
            remaining.append(word)
            is_collecting = False
    return uses, remaining


def validate_config_option(arguments: list[str]) -> None:
    """Refuse a `--config` that Snakemake would ignore, or reject with a traceback."""
    uses, _ = extract_option(arguments, CONFIG_OPTIONS)
    if len(uses) > 1:
        raise UserError("--config is given more than once; put all settings after one --config")
    validate_assignments(uses[0] if uses else [])


def validate_assignments(assignments: list[str]) -> None:
    """Refuse any word that is not of the form name=value, and show the form that works."""
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise UserError(
                f"expected a setting as name=value, got {redact_tracking_uri(assignment)!r}; "
                "name targets before --config, and quote values that hold spaces"
            )
        group, *nested_names = name.split(".")
        if not re.fullmatch(r"[a-zA-Z_][\w-]*\w", group):
            raise UserError(f"there is no setting {name!r}")
        if nested_names:
            for nested_name in reversed(nested_names):
                value = f"{{{nested_name}: {value}}}"
            raise UserError(f"setting {name}: a name takes no dots; write '{group}={value}'")
        if value.startswith(("{", "[")):
            _validate_collection(name, value)


def redact_tracking_uri(text: str) -> str:
    """Hide the address of the MLflow server, which may hold a password or a token."""
    return re.sub(r"(tracking_uri=|\w://).*", r"\1***", text, flags=re.DOTALL)


def _validate_collection(name: str, value: str) -> None:
    """Snakemake would pass on a malformed list or mapping as text."""
    try:
        yaml.compose(value)
    except (yaml.YAMLError, RecursionError):
        raise UserError(
            f"setting {name}: {value[:80]!r} is not a list or mapping in YAML; quote the whole "
            f"setting, as in '{name}={{name: value}}' or '{name}=[a, b]'"
        ) from None
