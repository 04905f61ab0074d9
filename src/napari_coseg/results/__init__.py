"""What is made of a result: regions, tables, overlays and saved folders."""
