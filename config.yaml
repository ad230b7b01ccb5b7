# Values here, or after --config, beat the preset. docs/settings.md lists them all.

preset: quick  # smoke, quick, full or paper

# dataset: furniture           # or synthetic, shapenet, or a folder
# novel_classes: [mug, bowl]
# scenes: robot                # or furnished, or a folder of RGB-D scenes
# plugins: [my_method.py]
# external: {my-net: predictions}  # a row from other code
# split: test                  # validation, while you tune
# methods: [gin, onet]         # which rows; all by default
# seeds: 1                     # training repeats
# budget: 1                    # multiplies all training steps
# gpus: 1                      # that train one model; 0 for the CPU
# cluster: {most_minutes: 1440, most_memory_mb: 64000}  # your cluster's limits
# tracking_uri: http://localhost:5000
# archive: ~/Downloads/furniture   # your own copy, instead of a download
# backgrounds: ~/photos            # instead of plain white
# pinned: {gin: saved/gin.safetensors, points300/ifnet: saved/ifnet.safetensors}
# prepare: {poses: 3dof}
# method_settings: {gin: {joint: {learning_rate: 1e-3}}}
