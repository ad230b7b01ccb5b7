"""What captions and the start of a run say about where a split comes from."""

from reconbench.data.source import Entry
from reconbench.data.split_files import SplitListing
from reconbench.planning.settings import Settings

SDFNET_FILE_NAMES = ("data_split.json", "data_13_42_split_unseen.json")
MAX_NAMES_SHOWN = 10
NOT_SDFNET = "This is not SDFNet's published split, so the scores are not comparable with its own."


def is_sdfnet_split(settings: Settings, entries: list[Entry]) -> bool:
    """Whether ShapeNet is divided by two files of SDFNet's form, and by nothing else.

    One file lists the three splits of the seen classes, and the other the novel test shapes.
    """
    listed = {(entry.role, entry.split) for entry in entries if entry.split}
    return (
        settings.source[0] == "shapenet"
        and len(settings.split_file) == len(SDFNET_FILE_NAMES)
        and (settings.novel_classes, settings.shapes_per_class) == (None, None)
        and listed
        >= {("seen", "train"), ("seen", "validation"), ("seen", "test"), ("novel", "test")}
    )


def describe_split(settings: Settings, listing: SplitListing, is_sdfnet: bool) -> list[str]:
    """Return sentences for captions."""
    file_names = [path.name for path in settings.split_file]
    origin = " and ".join(file_names) or "the data set's own"
    listed = {(entry.role, entry.split) for entry in listing.entries if entry.split}
    notes = []
    if is_sdfnet:
        owner = "SDFNet's, " if set(file_names) == set(SDFNET_FILE_NAMES) else ""
        notes += [f"The split is {owner}exactly as {origin} list it."]
        notes += ["Any copies that straddle it are kept, and named in data/shapes.csv."]
    elif settings.source[0] not in ("furniture", "synthetic"):
        is_listed = any(role == "seen" for role, _ in listed)
        owner = origin if is_listed else "ours, not a published one"
        notes += [f"The split of the seen classes is {owner}."]
        if ("novel", "test") in listed:
            notes += ["The novel test shapes are the listed ones."]
    if settings.preset == "paper" and not is_sdfnet:
        notes += [NOT_SDFNET]
    if unmatched_count := sum(map(len, listing.unmatched_names.values())):
        notes += [f"Listed names that match no shape: {unmatched_count:,}."]
    if listing.omitted_ids:
        notes += [f"Seen shapes left out as they are not listed: {len(listing.omitted_ids):,}."]
    return notes


def list_split_warnings(settings: Settings, listing: SplitListing, is_sdfnet: bool) -> list[str]:
    """Return sentences for the start of a run."""
    warnings = [
        f"{path}: these names match no shape: {_join_names(names)}."
        for path, names in listing.unmatched_names.items()
    ]
    if listing.omitted_ids:
        names = _join_names(listing.omitted_ids)
        warnings += [f"These shapes are left out, as split_file does not list them: {names}."]
    if settings.preset == "paper" and not is_sdfnet:
        warnings += [
            f"{NOT_SDFNET} For that split, use ShapeNet with "
            f"'split_file=[{','.join(SDFNET_FILE_NAMES)}]', and set neither novel_classes nor "
            "shapes_per_class."
        ]
    return warnings


def _join_names(names: list[str]) -> str:
    hidden_count = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + f" and {hidden_count:,} more" * (hidden_count > 0)
