"""Energies of two images that share a histogram term, and their solvers."""
