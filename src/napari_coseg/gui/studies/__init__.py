"""Runs over more than two images: a movie, several visits or a folder."""
