# Loaded automatically, and it overrides --profile key by key: keep machine limits out of it.

# Each job's folder is named by its settings and code, so Snakemake need not compare those.
rerun-triggers: mtime
# After a kill, the same command carries on. The workflow takes a lock that dies with it.
nolock: true
# Writes are atomic, so an output that exists is whole, even if its job outlived Snakemake.
ignore-incomplete: true
keep-incomplete: true
# One failed method does not stop the others.
keep-going: true
scheduler: greedy
