"""Inference, written in Numba over raw pointers. The modules at this level declare layouts, and need no Numba."""
