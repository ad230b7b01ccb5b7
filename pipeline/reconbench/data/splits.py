"""Which shapes train, validate and test."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Literal

from reconbench.data.source import Entry
from reconbench.digests import digest
from reconbench.errors import UserError

SHARES = {
    "seen": {"train": 0.7, "validation": 0.1, "test": 0.2},
    "novel": {"pool": 0.35, "test": 0.65},
}
SCORED = {"test": ("test",), "validation": ("validation", "pool")}
"""The splits that each value of the `split` setting scores."""
DuplicatePolicy = Literal["curated", "drop", "report"]
"""Whether the catalogue's groups are trusted, or copies across splits are dropped or reported."""


def assign_splits(entries: list[Entry]) -> dict[str, str]:
    """Each shape's split. Groups stay whole, and every category is divided in the same shares.

    Seen shapes keep the data set's own split. If that has no validation or no test shapes, they
    are taken from its training shapes. If it has novel test shapes, the other novel shapes are
    the pool.
    """
    seen = [entry for entry in entries if entry.role == "seen"]
    fixed = {entry.id: str(entry.split) for entry in seen if entry.split not in (None, "train")}
    shares = {name: share for name, share in SHARES["seen"].items() if name not in fixed.values()}
    free = [entry for entry in seen if entry.id not in fixed]
    splits = _divided(free, shares, lambda entry: entry.category)
    if shares.keys() - set(splits.values()):  # every class is too small to divide on its own
        splits = _divided(free, shares, lambda entry: "")
    splits |= fixed
    if lacking := [name for name in SHARES["seen"] if name not in splits.values()]:
        raise UserError(
            f"the data set is too small to split: its {len({entry.group for entry in seen})} "
            f"distinct shapes of seen classes leave none for {' or '.join(lacking)}. "
            "Ten are enough, if no shape is repeated many times."
        )
    novel = [entry for entry in entries if entry.role == "novel"]
    if any(entry.split == "test" for entry in novel):
        return splits | {entry.id: "test" if entry.split == "test" else "pool" for entry in novel}
    return splits | _divided(novel, SHARES["novel"], lambda entry: entry.category)


def split_digest(entries: list[Entry], splits: dict[str, str]) -> str:
    return digest(sorted((entry.id, entry.content, splits[entry.id]) for entry in entries))


def compute_legacy_digest(entries: list[Entry], splits: dict[str, str]) -> str:
    """Return the digest that files stored for `splits` before it covered the up axis."""
    return digest(sorted((e.id, e.legacy_content or e.content, splits[e.id]) for e in entries))


def _divided(
    entries: list[Entry], shares: dict[str, float], stratum: Callable[[Entry], str]
) -> dict[str, str]:
    strata: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        strata[stratum(entry)][entry.group] += 1
    whole, split_of_group = round(sum(shares.values()), 6), {}
    for sizes in strata.values():
        missing = {split: share / whole * sizes.total() for split, share in shares.items()}
        # Groups too large for the smallest split go first, so that the rest can even things out.
        large = min(missing.values())
        for group in sorted(sizes, key=lambda name: (sizes[name] <= large, digest(name))):
            split = split_of_group[group] = max(missing, key=lambda name: missing[name])
            missing[split] -= sizes[group]
    return {entry.id: split_of_group[entry.group] for entry in entries}
