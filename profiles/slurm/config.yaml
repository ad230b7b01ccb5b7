# snakemake --profile profiles/slurm results/table1.csv
#
# Each job asks for its own cores, memory, time and GPUs; docs/clusters.md says how to change them.

executor: slurm
jobs: 50  # at a time
local-cores: 2  # for downloads, which stay on this host
retries: 6  # training that stops at its time limit carries on in the next
latency-wait: 60
# sacct also works, but it needs an accounting database, which not every cluster has.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
slurm-pass-command-as-script: true  # or a shell would expand what the settings hold

# What your site needs:
# default-resources:
#   slurm_account: my-project
#   slurm_partition: standard

# If its GPUs have a partition of their own:
# set-resources:
#   train: &gpu {slurm_partition: gpu}
#   calibrate: *gpu
#   extract: *gpu
#   curve: *gpu
#   probe: *gpu
#   stage_gallery: *gpu
#   train_scenes: *gpu
#   render: *gpu
#   score_views: *gpu
