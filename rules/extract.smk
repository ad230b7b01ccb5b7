# A model's mesh for each scored shape.
use rule job as extract with:
    output:
        bench.output("extract"),


# The meshes of the rows that learn nothing.
use rule job as reference with:
    output:
        bench.output("reference"),


# The models' pictures of the held-out views.
use rule job as render with:
    output:
        bench.output("render"),


# The pictures of the rows that learn nothing.
use rule job as splat with:
    output:
        bench.output("splat"),


# Predictions from other code, as a row's meshes.
use rule job as external with:
    output:
        bench.output("external"),
