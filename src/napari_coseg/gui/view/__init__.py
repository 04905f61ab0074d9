"""Scans side by side, with their captions."""
