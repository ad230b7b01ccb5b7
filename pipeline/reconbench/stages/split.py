"""Index the shards, and report how preparation went."""

import sys
from dataclasses import replace

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.recipe import Recipe
from reconbench.data.shards import open_shard
from reconbench.data.splits import DuplicatePolicy
from reconbench.data.store import Shape, Store
from reconbench.errors import UserError
from reconbench.stages.runner import Running

ERRORS = ["to_source_mean", "to_source_p99", "from_source_mean", "from_source_p99"]
MOST_SHOWN = 20


def run(
    job: Running,
    recipe: Recipe,
    shards: list[str],
    split_digest: str,
    labels: dict[str, tuple[str, str, str, str]],
    duplicates: DuplicatePolicy,
    listed_ids: set[str],
) -> None:
    """`labels` covers the whole catalogue, so that a skipped mesh moves no other.

    `listed_ids` are the shapes whose split the data set or a split file gives.
    """
    shapes, warnings, skipped = [], dict[str, str](), dict[str, str]()
    for path in shards:
        shard = open_shard(path)
        skipped |= dict(shard.texts("skipped").tolist())
        warnings |= dict(zip(*map(shard.texts, ("id", "warnings")), strict=True))
        shapes += [
            Shape(name, *labels[name], path, row) for row, name in enumerate(shard.texts("id"))
        ]
    shapes.sort(key=lambda shape: shape.id)
    if shapes and duplicates != "curated":
        shapes, copies = _resolve_duplicates(shapes, listed_ids)
        kept_ids = copies.keys() & listed_ids if duplicates == "report" else set()
        for shape_id in kept_ids:
            warnings[shape_id] = "; ".join(filter(None, (copies.pop(shape_id), warnings[shape_id])))
        if kept_ids:
            print(
                f"{len(kept_ids):,} listed shapes are copies of one in another split, and are "
                "kept; see the warnings in results/data/shapes.csv",
                file=sys.stderr,
            )
        skipped |= copies
    shapes = [shape for shape in shapes if shape.id not in skipped]
    for name in list(skipped)[:MOST_SHOWN]:
        print(f"skipped {name}: {skipped[name]}", file=sys.stderr)
    write_csv(job.folder / "skipped.csv", pd.DataFrame(skipped.items(), columns=["id", "cause"]))
    for needed in ("train", "validation", "test"):
        if not any(shape.split == needed for shape in shapes):
            cause = next(cause for name, cause in skipped.items() if labels[name][3] == needed)
            raise UserError(
                f"every {needed} shape was skipped (see {job.folder / 'skipped.csv'}). "
                f"The first: {cause}"
            )

    table = pd.DataFrame(
        {name: getattr(shape, name) for name in ("id", "category", "group", "role", "split")}
        | dict(zip(ERRORS, shape.read("truth_error"), strict=True))
        | {"warnings": warnings[shape.id]}
        for shape in shapes
    )
    write_csv(job.folder / "shapes.csv", table)
    job.record.metrics(0, {"shapes": len(shapes), "skipped": len(skipped), **table[ERRORS].mean()})
    Store(shapes, recipe, split_digest).save(job.output)


def _resolve_duplicates(
    shapes: list[Shape], listed_ids: set[str]
) -> tuple[list[Shape], dict[str, str]]:
    """Return `shapes` with duplicates grouped, and a cause for each copy across splits, by id."""
    from reconbench.data.duplicates import separate_duplicates  # late: curated data needs no SciPy

    originals, groups = separate_duplicates(shapes, listed_ids)
    causes = {
        shape_id: f"the same shape as {original.id}, which is in {original.split}"
        + " of a novel class" * (original.role == "novel")
        for shape_id, original in sorted(originals.items())
    }
    return [replace(shape, group=groups.get(shape.group, shape.group)) for shape in shapes], causes
