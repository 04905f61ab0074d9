"""Former homes, until nothing imports from here."""

from napari_coseg.tools.denoising.denoise import denoise as denoise
