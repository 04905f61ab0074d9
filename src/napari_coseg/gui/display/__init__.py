"""Results and their scans as layers."""
