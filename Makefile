PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.ready
INSTALL := $(VENV)/bin/python -m pip install --constraint envs/pins.txt

.PHONY: table setup test test-system lint bench slurm minkowski

table: $(READY)
	$(VENV)/bin/snakemake --cores all results/table1.csv

setup: $(READY)

test: $(READY)
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Kills, SLURM, conda, the package, a browser and LaTeX. What is not installed is skipped.
test-system: $(READY)
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile tests/system

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# `make bench ONLY="score prepare"` runs some.
bench: $(READY)
	$(INSTALL) --quiet --editable '.[bench]'
	$(VENV)/bin/python -m benchmarks $(ONLY)

slurm: $(READY)
	$(INSTALL) --editable '.[slurm]'

# It needs a C++ compiler and OpenBLAS's headers (Debian: libopenblas-dev).
minkowski: $(READY)
	PATH="$(abspath $(VENV))/bin:$$PATH" bash envs/minkowski.post-deploy.sh

$(READY): pyproject.toml envs/pins.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("reconbench needs Python 3.11 or later, but $(PYTHON) is %d.%d. Install a newer one and name it: make PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[test]'
	@touch $@
