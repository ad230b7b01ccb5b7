"""Turn some of a data set's shapes into one HDF5 shard."""

from pathlib import Path

from reconbench.data.backgrounds import Backgrounds
from reconbench.data.loading import load_shape
from reconbench.data.prepare import prepare_samples, prepare_shape
from reconbench.data.recipe import Recipe
from reconbench.data.shards import ShardWriter
from reconbench.data.source import Item, source_named
from reconbench.errors import BadFileError
from reconbench.files import atomic
from reconbench.geometry.mesh import Mesh
from reconbench.stages.runner import Running


def run(
    job: Running,
    dataset: str,
    recipe: Recipe,
    shapes: list[Item],
    photos: dict[Path, str],
    place: Path | None,
) -> None:
    """`photos` maps each background photo to its planned checksum."""
    source = source_named(dataset)
    backgrounds = Backgrounds(photos, recipe.image_size) if photos else None
    source.fetch(place, job.progress)  # does nothing, unless the cache has been emptied
    with atomic(job.output) as partial:
        shard = ShardWriter(partial, recipe.model_dump_json())
        for item in job.each(shapes):
            try:
                if isinstance(shape := load_shape(source, item, place), Mesh):
                    solid, arrays = prepare_shape(item.id, shape, recipe, backgrounds)
                else:
                    solid, arrays = prepare_samples(item.id, shape, recipe)
            except BadFileError as error:
                shard.skip_shape(item.id, str(error))
                continue
            shard.add(item.id, arrays, vars(solid), "; ".join(getattr(shape, "warnings", ())))
        shard.close()
    job.record.metrics(0, {"shapes": len(shard.ids), "skipped": len(shard.skipped)})
