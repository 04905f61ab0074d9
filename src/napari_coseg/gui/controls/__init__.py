"""Forms, tables and the small pieces that the docks are laid out with."""
