"""The two-stage face detector."""
