"""What kernels are written with: pointers, records, short vectors and elementary functions."""
