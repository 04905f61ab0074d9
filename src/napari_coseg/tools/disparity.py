"""Former homes, until nothing imports from here."""

from napari_coseg.tools.stereo.disparity import disparity as disparity
