"""Reading frames from files, streams and cameras, and writing video."""
