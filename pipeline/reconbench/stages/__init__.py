"""One module per stage. `python -m reconbench.stages JOB.json` runs a job."""
