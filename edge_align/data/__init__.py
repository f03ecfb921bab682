"""Pictures, boxes, points and data sets on disk."""
