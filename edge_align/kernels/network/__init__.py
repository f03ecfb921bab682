"""The int8 engine for convolutional networks."""
