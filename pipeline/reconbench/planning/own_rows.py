"""The rows that users add: their own methods, and predictions from other code."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from reconbench.data.tasks import Task
from reconbench.errors import BadFileError, UserError
from reconbench.methods import METHODS, method_named
from reconbench.methods.base import Method, Queries, Schedule
from reconbench.methods.plugins import NAME, NAME_RULE, installed, methods_in
from reconbench.options import Options
from reconbench.planning.checking import check_name, merged
from reconbench.planning.code import clear_plugin_caches
from reconbench.planning.experiments import EXTERNAL, ROWS, Row

TAKEN = {*METHODS, EXTERNAL, *(row.name for row in ROWS.values())}
SHAPE_TASKS = [task for task in Task if task is not Task.SCENES]


def plugin_rows(files: list[Path], wanted: list[str] | None) -> Iterator[Row]:
    """An installed method that `wanted` leaves out is not even imported."""
    clear_plugin_caches()
    places: dict[str, object] = {}
    named = [(name, path) for path in dict.fromkeys(files) for name in methods_in(path)]
    for name, place in [*named, *((name, point.value) for name, point in installed().items())]:
        if name in TAKEN:
            raise BadFileError(place, f"{name} is a built-in name; choose another")
        # A file beats an installed package, so that a new version can be tried.
        if places.setdefault(name, place) != place and isinstance(place, Path):
            raise BadFileError(place, f"{name} is also defined in {places[name]}")
    for name, place in places.items():
        if isinstance(place, Path) or wanted is None or name in wanted:
            for task in method_named(name).tasks:
                check_name(f"tasks of {name}", task, map(str, Task))
                yield Row(name, name, task=Task(task))


def preset_of_plugin(kind: type[Method], preset: str) -> dict[str, Any]:
    """`smoke` only proves that it runs, so there its schedules and queries are cut short."""
    brief = _shortened(kind.Settings()) if preset == "smoke" else {}
    return merged(brief, kind.presets.get(preset, {}))


def _shortened(settings: Options) -> dict[str, Any]:
    if isinstance(settings, Schedule):
        return {"steps": min(settings.steps, 40), "batch_size": min(settings.batch_size, 8)}
    if isinstance(settings, Queries):
        return {kind: min(count, 128) for kind, count in settings}
    return {name: _shortened(value) for name, value in settings if isinstance(value, Options)}


def external_rows(keys: Iterable[str], taken: Iterable[str]) -> Iterator[Row]:
    """A key is a name, or a task and a name, as in points300/mine."""
    for key in keys:
        task, _, name = key.rpartition("/")
        check_name("external", task or Task.IMAGE, map(str, SHAPE_TASKS))
        if not NAME.fullmatch(name):
            raise UserError(f"setting external: {name!r} cannot name a row; {NAME_RULE}")
        if name in TAKEN or name in taken:
            raise UserError(
                f"setting external: there is already a row named {name}; choose another name"
            )
        yield Row(name, EXTERNAL, task=Task(task or Task.IMAGE))
