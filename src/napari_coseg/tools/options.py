"""Former homes, until nothing imports from here."""

from napari_coseg.tools.classify.options import ClassifyOptions as ClassifyOptions
from napari_coseg.tools.denoising.options import DenoiseOptions as DenoiseOptions
from napari_coseg.tools.stereo.options import DisparityOptions as DisparityOptions
