"""Split files: JSON that lists the shapes of each split."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter, ValidationError

from reconbench.data.names import escape_unprintable
from reconbench.data.selection import SPLIT_NAMES
from reconbench.data.source import Entry, SplitName
from reconbench.data.synsets import CLASSES
from reconbench.errors import BadFileError
from reconbench.files import read_users_json

ListedName = tuple[str, str]  # the class, or "" in a list without classes, and the shape's name


@dataclass(frozen=True)
class SplitListing:
    """The result of applying split files to a catalogue."""

    entries: list[Entry]  # the listed shapes with their splits, and the unlisted novel shapes
    omitted_ids: list[str]  # of the unlisted seen shapes
    unmatched_names: dict[Path, list[str]]  # by split file


def apply_split_files(entries: list[Entry], paths: list[Path]) -> SplitListing:
    """Give `entries` the splits that the files at `paths` list together."""
    if not paths:
        return SplitListing(entries, [], {})
    listed_splits: dict[ListedName, SplitName] = {}
    names_by_path = {path: _read_split_file(path, listed_splits) for path in paths}
    kept, omitted_ids, matched = [], [], set[ListedName]()
    for entry in entries:
        names = [name for name in _list_names(entry) if name in listed_splits]
        matched.update(names)
        if names or entry.role == "novel":
            split = listed_splits[names[0]] if names else None
            kept.append(entry.model_copy(update={"split": split}))
        else:
            omitted_ids.append(entry.id)
    if not matched:
        raise BadFileError(" and ".join(map(str, paths)), "names none of the data set's shapes")
    unmatched_names = {
        path: ["/".join(filter(None, name)) for name in names if name not in matched]
        for path, names in names_by_path.items()
        if not matched.issuperset(names)
    }
    return SplitListing(kept, omitted_ids, unmatched_names)


def _read_split_file(path: Path, listed_splits: dict[ListedName, SplitName]) -> list[ListedName]:
    """Add a file of split → class → names, or of split → names, to `listed_splits`.

    Returns the names that the file lists.
    """
    schema = TypeAdapter(dict[str, dict[str, list[str]] | list[str]])
    try:
        stored = schema.validate_python(read_users_json(path))
    except ValidationError:
        raise BadFileError(path, 'not of the form {"train": {"class": ["name", …]}, …}') from None
    found = []
    for split_key, lists in stored.items():
        if not (split := SPLIT_NAMES.get(split_key.lower())):
            raise BadFileError(path, f"{split_key!r} is not train, val or test")
        for category, names in lists.items() if isinstance(lists, dict) else [("", lists)]:
            class_name = CLASSES.get(category) or escape_unprintable(category)
            for name in names:
                found.append(listed_name := (class_name, name.strip()))
                if (earlier := listed_splits.setdefault(listed_name, split)) != split:
                    raise BadFileError(path, f"{name} is in two splits: {earlier} and {split}")
    return list(dict.fromkeys(found))


def _list_names(entry: Entry) -> list[ListedName]:
    """Return the names by which a split file may list `entry`, most specific first."""
    names = entry.listed_name, PurePosixPath(entry.file).name
    categories = CLASSES.get(entry.category, entry.category), ""
    return [*((category, name) for category in categories for name in names), ("", entry.id)]
