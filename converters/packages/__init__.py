"""What `export` writes for each system, around the kernels and the models."""
