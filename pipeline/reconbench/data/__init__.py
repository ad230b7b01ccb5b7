"""Sources of shapes, their preparation, the HDF5 store and training batches."""
