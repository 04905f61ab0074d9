"""The controls that choose what a run is given."""
