#!/usr/bin/env bash
# Installs every dependency at the lowest version that pyproject.toml allows, in the new directory
# $1, runs the tests that exercise those libraries, and builds a small table and the report.
# Run `make setup` first.
#
# PyTorch is the exception. Its default build is several gigabytes, so the one in .venv is reused.
set -euo pipefail
environment=$(realpath -m "${1:?usage: $0 DIRECTORY}")
cd "$(dirname "$0")/.."

.venv/bin/python -m venv "$environment"
ln -s "$PWD"/.venv/lib/*/site-packages/{torch,torchgen,functorch,torch-*.dist-info} \
  "$environment"/lib/*/site-packages/
.venv/bin/python .ci/print_floors.py | sed 's/^torch==.*/torch/' >"$environment/floors.txt"
"$environment/bin/pip" install --quiet --no-compile --requirement "$environment/floors.txt" \
  hypothesis pytest pytest-xdist

export NUMBA_CACHE_DIR=$environment/numba RECONBENCH_CACHE=$environment/cache
"$environment/bin/pytest" --quiet --disable-warnings --numprocesses 2 --dist loadfile \
  --basetemp "$environment/tests" tests/system/test_tracking_recovery.py \
  tests/test_{dependencies,config_files,hub_downloads,furniture,shard_files,model_files}.py \
  tests/test_{awkward_files,gltf_files,scan_files,point_tables,scene_files,score_command}.py
"$environment/bin/snakemake" --cores 2 --directory "$environment/project" \
  results/table1.csv results/report.html --config preset=smoke 'methods=[onet,truth]'
