"""Inference, written once in Numba over raw pointers. Only `layout` and `compiler` import without Numba."""
