"""The glue between a plan and Snakemake."""
