# One method with one seed. Checkpoints are undeclared, so that a failure keeps them.
use rule job as train with:
    output:
        bench.output("train"),
    priority: 1  # the longest jobs go first, and the short ones fill the cores at the end


# The surface level, chosen on validation shapes.
use rule job as calibrate with:
    output:
        bench.output("calibrate"),


# A saved model in place of training.
use rule job as pin with:
    output:
        bench.output("pin"),


# One method on one RGB-D scene or on several.
use rule job as train_scenes with:
    output:
        bench.output("train_scenes"),
    priority: 1


# It only copies a file.
localrules:
    pin,
