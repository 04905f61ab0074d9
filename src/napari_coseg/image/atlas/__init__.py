"""A standard brain, and where it lies in a scan."""
