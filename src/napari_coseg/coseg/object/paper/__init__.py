"""The energy and the automatic lambda of Mukherjee, Singh and Dyer (2009)."""
