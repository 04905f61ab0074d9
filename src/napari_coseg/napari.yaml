name: napari-coseg
display_name: Cosegmentation
