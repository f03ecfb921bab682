"""Measuring and picturing landmark error."""
