"""Images and options in, results out."""
