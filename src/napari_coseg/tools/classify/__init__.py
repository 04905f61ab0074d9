"""Splitting images into classes of similar values."""
