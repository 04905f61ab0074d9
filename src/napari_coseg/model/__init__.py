"""Scans, options, results, errors and progress: the vocabulary of every other package."""
