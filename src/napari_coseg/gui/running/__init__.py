"""Work in the background: threads, Live and compiling."""
