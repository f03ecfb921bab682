"""How each kind of model is refitted to new faces. A Gram prior in its file stands in for its training data."""
