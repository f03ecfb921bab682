"""Times every feature through every interface, on inputs that it makes, and lists the gaps by size."""
