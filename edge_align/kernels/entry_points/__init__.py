"""The functions with C linkage. `signatures` declares them, and `edge_align.h` states their contracts."""
