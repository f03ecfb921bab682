"""Labelling, training and distillation."""
