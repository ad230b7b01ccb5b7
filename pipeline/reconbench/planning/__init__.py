"""From settings to a graph of jobs, each keyed by what produces it."""
