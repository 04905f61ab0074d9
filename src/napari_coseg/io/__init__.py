"""Files and layers in; masks, tables and overlays out."""
