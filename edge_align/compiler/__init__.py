"""From the Numba kernels to machine code for any target."""
