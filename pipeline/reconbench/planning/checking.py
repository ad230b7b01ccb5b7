"""Merging settings, and explaining what is wrong with them."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from reconbench.errors import UserError

Model = TypeVar("Model", bound=BaseModel)


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, name by name at every depth."""
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            below = result.get(name)
            both = isinstance(value, dict) and isinstance(below, dict)
            result[name] = merged(result[name], value) if both else value
    return result


def checked(kind: type[Model], values: dict[str, Any], *within: str) -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as failure:
        problems = [_explain(kind, dict(error), within) for error in failure.errors()]
        raise UserError("\n".join(problems)) from None


def check_name(setting: str, name: str, valid: Iterable[str]) -> None:
    if name not in (valid := list(valid)):
        raise UserError(f"setting {setting}: {name!r} is not known. {_suggestion(name, valid)}")


def _suggestion(name: str, valid: list[str]) -> str:
    nearest = [each for each in valid if each.endswith(f"/{name}")]  # it lacks its task
    nearest += difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0.5)
    choices = f"Choose from: {', '.join(valid)}."
    return f"Did you mean {nearest[0]!r}? {choices}" if nearest else choices


def _explain(kind: type[BaseModel], error: dict[str, Any], within: tuple[str, ...]) -> str:
    place = ".".join(map(str, (*within, *error["loc"])))
    if error["type"] == "extra_forbidden":
        for name in error["loc"][:-1]:
            annotation: Any = kind.model_fields[name].annotation
            kind = (get_args(annotation) or [annotation])[0]  # X, of `X | None`
        advice = _suggestion(str(error["loc"][-1]), list(kind.model_fields))
        return f"there is no setting {place!r}. {advice}"
    if error["type"] == "literal_error":
        valid = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        advice = _suggestion(str(error["input"]), valid)
        return f"setting {place}: {error['input']!r} is not known. {advice}"
    cause = error["msg"].removeprefix("Value error, ")
    given = "" if isinstance(error["input"], dict) else f" (got {error['input']!r})"
    return f"setting {place}: {cause[0].lower()}{cause[1:]}{given}"
