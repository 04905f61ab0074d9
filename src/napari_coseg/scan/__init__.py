"""Scans and their grids: reading them from files and layers, and writing on those grids."""
