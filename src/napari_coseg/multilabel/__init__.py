"""Energies with more than two labels, and their solvers."""
