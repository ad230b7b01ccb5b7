# Meshes into one HDF5 shard.
use rule job as prepare with:
    output:
        bench.output("prepare"),


# The index of all shards, with the split of each shape.
use rule job as split with:
    output:
        bench.output("split"),


# One RGB-D scene's files into HDF5.
use rule job as prepare_scene with:
    output:
        bench.output("prepare_scene"),


# One RGB-D scene, rendered from the data set's shapes.
use rule job as furnish with:
    output:
        bench.output("furnish"),


# A task's data as ordinary files, for other code.
use rule job as export with:
    output:
        bench.output("export"),
