"""Errors, progress, memory, compilation and settings: what every other package uses."""
