#!/usr/bin/env bash
# Builds MinkowskiEngine for the CPU, into the first Python on PATH.
set -euo pipefail
python -m pip install ninja wheel 'setuptools>=69'
# Its setup.py imports torch, and calls pip. A cached build may be for another torch.
MAX_JOBS=${MAX_JOBS:-2} CFLAGS="${CFLAGS:-} -g0" CXXFLAGS="${CXXFLAGS:-} -g0" \
  python -m pip install --use-pep517 --no-build-isolation --no-deps --no-cache-dir \
  MinkowskiEngine==0.5.4 \
  --config-settings=--global-option=--blas=openblas \
  --config-settings=--global-option=--cpu_only
