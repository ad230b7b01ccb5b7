"""The user's configuration, laid over a preset, converted and checked in one place."""

from pathlib import Path
from typing import Any

from reconbench.data import shapenet_download
from reconbench.data.layouts import layout_of
from reconbench.data.source import NAMED
from reconbench.errors import UserError
from reconbench.methods import METHODS
from reconbench.planning.checking import check_name, checked, merged
from reconbench.planning.own_rows import external_rows, plugin_rows
from reconbench.planning.settings import PRESETS, Settings, shared_part

NAMED_SCENES = ("robot", "furnished")


def read_settings(config: dict[str, Any], base: Path) -> Settings:
    """`config` holds only what the user set. Relative paths in it start from `base`."""
    config = {name: value for name, value in _with_nulls(config).items() if value is not None}
    check_name("preset", preset := str(config.get("preset", "quick")), PRESETS)
    settings = checked(Settings, merged(shared_part(preset), config))

    settings._base = base
    settings = settings.model_copy(update=_paths(settings))
    settings._source = _source(settings)
    _check_choice("scenes", NAMED_SCENES, settings)
    if settings.scenes not in NAMED_SCENES:
        settings.existing("scenes", Path(settings.scenes))
    selected_methods = settings.methods and [name.rpartition("/")[2] for name in settings.methods]
    plugged = list(plugin_rows(settings.plugins, selected_methods))
    settings._own_rows = [*plugged, *external_rows(settings.external, [r.name for r in plugged])]
    _check_rows(settings)
    return settings


def list_setting_warnings(settings: Settings) -> list[str]:
    """Return a message for each of the user's own rows that no table will show."""
    included = {row.name for row in settings.own_rows if settings.includes(row)}
    return [
        f"the row {row.key} is left out, because "
        + (
            f"`methods` does not name it; add {row.name} to methods"
            if settings.serves(row.task)
            else f"this data set does not serve the task {row.task}"
        )
        for row in settings.own_rows
        if row.name not in included or (row.key in settings.external and not settings.includes(row))
    ]


def _paths(settings: Settings) -> dict[str, Any]:
    paths: dict[str, Any] = {
        name: settings.existing(name, path)
        for name in ("archive", "backgrounds")
        if (path := getattr(settings, name))
    }
    for name in ("pinned", "external"):
        by_row = getattr(settings, name).items()
        paths[name] = {
            row.removeprefix("image/"): settings.existing(name, path) for row, path in by_row
        }
    for name in ("plugins", "split_file"):
        paths[name] = [settings.existing(name, path) for path in getattr(settings, name)]
    return paths


def _source(settings: Settings) -> tuple[str, Path | None]:
    _check_choice("dataset", NAMED, settings)
    if settings.dataset == "shapenet":
        return "shapenet", shapenet_download.folder()
    if settings.dataset in NAMED:
        if settings.split_file or settings.up:
            raise UserError(f"split_file and up are for data of your own, not {settings.dataset}")
        return settings.dataset, settings.archive
    place = settings.existing("dataset", Path(settings.dataset))
    return layout_of(place), place


def _check_choice(setting: str, names: tuple[str, ...], settings: Settings) -> None:
    """A bare word that is no folder is more likely a mistyped name."""
    value = getattr(settings, setting)
    if not value or (value.isalpha() and not (settings._base / value).exists()):
        check_name(setting, value, (*names, "the path of a folder"))


def _check_rows(settings: Settings) -> None:
    rows = settings.rows
    for name in settings.methods or ():
        prefixed = "/" in name
        names = (f"{row.task}/{row.name}" if prefixed else row.name for row in rows.values())
        check_name("methods", name, dict.fromkeys(names))
    trained = {key: row for key, row in rows.items() if row.is_trained}
    for name in settings.pinned:
        check_name("pinned", name, trained)
    methods = [*METHODS, *(row.method for row in trained.values())]
    for name in settings.method_settings:
        check_name("method_settings", name, dict.fromkeys([*trained, *methods]))
        for row in trained.values():  # even those that `methods` leaves out
            if name in (row.key, row.method):
                settings.of_row(row)


def _with_nulls(value: Any) -> Any:
    """`--config` hands over null as text."""
    if isinstance(value, dict):
        return {name: _with_nulls(item) for name, item in value.items()}
    return None if value in ("null", "None") else value
