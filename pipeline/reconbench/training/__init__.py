"""The training loop, its checkpoints, devices and model files."""
