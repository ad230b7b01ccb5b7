"""From what a data set holds to the shapes that are used, with their roles and splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from reconbench.data.names import escape_unprintable
from reconbench.data.source import Entry, Selection, SplitName
from reconbench.data.synsets import CLASSES
from reconbench.digests import digest
from reconbench.errors import UserError

SPLIT_NAMES: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


def safe_names(names: Iterable[str]) -> list[str]:
    """Distinct file names, even where case is ignored."""
    names = list(names)
    safe = [
        re.sub(r"[^\w-]", "_", name.replace("/", "-")).lstrip("-")[:60] or "_" for name in names
    ]
    counts = Counter(map(str.casefold, safe))
    return [
        s if counts[s.casefold()] == 1 else f"{s}-{digest(n)[:6]}"
        for s, n in zip(safe, names, strict=True)
    ]


def capped(entries: list[Entry], selection: Selection) -> list[Entry]:
    """Drawn by name, so that a smaller cap gives a subset of a larger one."""
    if not selection.shapes_per_class:
        return entries
    taken: Counter[str] = Counter()
    kept = set()
    for entry in sorted(entries, key=lambda entry: digest("cap", entry.id)):
        taken[entry.category] += 1
        if taken[entry.category] <= selection.shapes_per_class:
            kept.add(entry.id)
    return [entry for entry in entries if entry.id in kept]


def with_novel_classes(entries: list[Entry], selection: Selection) -> list[Entry]:
    if selection.novel_classes is None:
        return entries
    classes = sorted({entry.category for entry in entries})
    novel = {_class_named(escape_unprintable(name), classes) for name in selection.novel_classes}
    return [
        e.model_copy(update={"role": "novel" if e.category in novel else "seen"}) for e in entries
    ]


def in_one_class_each(entries: list[Entry]) -> list[Entry]:
    """A shape that several classes hold stays in the first, and in a seen one if there is one."""
    classes = defaultdict(set)
    for entry in entries:
        classes[entry.group].add((entry.role != "seen", entry.category))
    return [entry for entry in entries if entry.category == min(classes[entry.group])[1]]


def _class_named(name: str, classes: list[str]) -> str:
    spellings = {each.casefold(): each for each in classes} | {each: each for each in classes}
    for synset, each in CLASSES.items():
        if each in classes:
            # YAML reads an unquoted 03001627 as an octal number.
            octal = str(int(synset, 8)) if re.fullmatch("[0-7]+", synset) else synset
            spellings |= dict.fromkeys((synset, synset.lstrip("0"), octal), each)
    if found := spellings.get(name) or spellings.get(name.casefold()):
        return found
    raise UserError(
        f"setting novel_classes: there is no class {name!r}. Choose from: {', '.join(classes)}."
    )
