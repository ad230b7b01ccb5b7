"""RGB-D scenes: their layouts on disk, their HDF5 files, and batches of patches."""
