"""The jobs that download and prepare a data set."""

from pathlib import Path

from reconbench.data.checksums import Checksums, files_in
from reconbench.data.names import escape_unprintable
from reconbench.data.selection import capped, in_one_class_each, with_novel_classes
from reconbench.data.source import SOURCES, Entry, FileSource, source_named
from reconbench.data.split_files import apply_split_files
from reconbench.data.splits import (
    SCORED,
    DuplicatePolicy,
    assign_splits,
    compute_legacy_digest,
    split_digest,
)
from reconbench.digests import digest
from reconbench.errors import UserError
from reconbench.geometry.image_files import IMAGE_SUFFIXES
from reconbench.planning.jobs import Job
from reconbench.planning.settings import Settings
from reconbench.planning.split_notes import describe_split, is_sdfnet_split, list_split_warnings

MOST_PER_SHARD = 100
MOST_HALVINGS = 7  # which gives as many shards as a job keeps open


class DataJobs:
    def __init__(self, settings: Settings) -> None:
        (name, place), selection = settings.source, settings.selection
        source = source_named(name)
        catalogue = with_novel_classes(source.catalogue(place, selection), selection)
        listing = apply_split_files(catalogue, selection.split_file)
        found = capped(listing.entries, selection)
        is_sdfnet = is_sdfnet_split(settings, found)
        self.duplicates: DuplicatePolicy = "curated"
        if place and isinstance(source, FileSource):
            self.duplicates = "report" if is_sdfnet else "drop"
            with Checksums(place) as checksums:
                found = source.add_contents(found, checksums)
        kept_ids = {entry.id for entry in in_one_class_each(found)}
        self.entries = [e for e in found if e.id in kept_ids or (is_sdfnet and e.split)]
        self.splits = assign_splits(self.entries)
        self.split_digest = split_digest(self.entries, self.splits)
        if self.duplicates != "curated":  # curated data sets have no `up` setting
            up_axes = sorted({entry.up for entry in self.entries})
            self.split_digest = digest(self.split_digest, up_axes, self.duplicates)
        self.scored = [e for e in self.entries if self.splits[e.id] in SCORED[settings.split]]
        self.credit = source.CREDIT.format(place=place and escape_unprintable(place.resolve().name))
        self.notes = describe_split(settings, listing, is_sdfnet)
        self.notes += self._notes(settings, len(found) - len(self.entries))
        self.warnings = list_split_warnings(settings, listing, is_sdfnet)  # for the start of a run
        self.row_notes: dict[str, str] = {}  # for captions, by the key of a row

        module, where = (SOURCES[name],), {"place": place}
        self.download = Job(
            "fetch", name, {"dataset": name}, modules=module, locations=where, contents=self.credit
        )
        photos = _compute_photo_checksums(settings.backgrounds) if settings.backgrounds else {}
        contents = digest(list(photos.values()))
        shards = [
            Job(
                "prepare",
                f"{name}-{number}",
                {
                    "dataset": name,
                    "recipe": settings.prepare,
                    "shapes": [e.item() for e in entries],
                },
                modules=module,
                locations=where | {"photos": photos},
                contents=contents,
                after=(self.download,),
                data=self.split_digest,
            )
            for number, entries in sorted(_shards(self.entries).items())
        ]
        labels = {e.id: (e.category, e.group, e.role, self.splits[e.id]) for e in self.entries}
        arguments = {
            "recipe": settings.prepare,
            "shards": shards,
            "split_digest": self.split_digest,
            "duplicates": self.duplicates,
        }
        listed_ids = [entry.id for entry in self.entries if entry.split]
        catalogued = {"labels": labels, "listed_ids": listed_ids}
        self.index = Job("split", name, arguments, locations=catalogued, contents=catalogued)

    def to_score(self) -> dict[str, object]:
        """The arguments of a stage that goes through the scored shapes."""
        return {"index": self.index, "shapes": [entry.id for entry in self.scored]}

    def accept_digest(self, stored_digest: object, row_key: str, is_model: bool) -> bool:
        """Return whether a row's model or predictions, with `stored_digest`, fit this data.

        A digest from before the up axis was covered proves the files and the split, and no more.
        It is accepted, and the run and the row's captions say what could not be checked.
        """
        if stored_digest == self.split_digest:
            return True
        if stored_digest != compute_legacy_digest(self.entries, self.splits) and not (
            is_model and stored_digest == self._compute_legacy_model_digest()
        ):
            return False
        if row_key not in self.row_notes:
            self.row_notes[row_key] = (
                f"{row_key} comes from an earlier release, which did not record the up axis and "
                "may have trained it on near-duplicates of test shapes."
            )
            self.warnings.append(self.row_notes[row_key])
        return True

    def _compute_legacy_model_digest(self) -> str:
        """Return the digest from when novel shapes were always divided, which no model learnt."""
        entries = [
            entry.model_copy(update={"split": None}) if entry.role == "novel" else entry
            for entry in in_one_class_each(self.entries)
        ]
        return compute_legacy_digest(entries, assign_splits(entries))

    def _notes(self, settings: Settings, repeated: int) -> list[str]:
        """For captions."""
        name, selection, notes = settings.source[0], settings.selection, []
        if name == "meshes" or selection.novel_classes is not None:
            novel = sorted({entry.category for entry in self.entries if entry.role == "novel"})
            notes += [f"Novel classes: {', '.join(novel) or 'none'}."]
        if selection.shapes_per_class:
            notes += [f"At most {selection.shapes_per_class:,} shapes of each class are used."]
        if repeated:
            notes += [f"Shapes left out as they are in another class too: {repeated}."]
        return notes


def _shards(entries: list[Entry], number: int = 0, halvings: int = 0) -> dict[int, list[Entry]]:
    """Halved by a hash of the name, so that a new or changed shape touches one shard only."""
    if len(entries) <= MOST_PER_SHARD or halvings == MOST_HALVINGS:
        return {number: entries}
    halves: tuple[list[Entry], list[Entry]] = [], []
    for entry in entries:
        halves[int(digest(entry.id), 16) >> halvings & 1].append(entry)
    first, second = (
        _shards(half, number + (bit << halvings), halvings + 1) for bit, half in enumerate(halves)
    )
    return first | second


def _compute_photo_checksums(directory: Path) -> dict[str, str]:
    """Return the checksum of each photo under `directory`, by its path."""
    names = files_in(directory) if directory.is_dir() else ()
    photos = sorted(Path(name) for name in names if name.lower().endswith(IMAGE_SUFFIXES))
    if not photos:
        raise UserError(f"setting backgrounds: {directory} is not a folder with PNG or JPEG photos")
    with Checksums(directory) as checksums:
        return {str(directory / photo): checksums.of(photo) for photo in photos}
