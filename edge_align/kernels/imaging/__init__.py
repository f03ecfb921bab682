"""Reading the caller's pixels in place."""
