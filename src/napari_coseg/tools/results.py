"""Former homes, until nothing imports from here."""

from napari_coseg.tools.classify.result import ClassifyResult as ClassifyResult
from napari_coseg.tools.denoising.result import DenoiseResult as DenoiseResult
from napari_coseg.tools.result import ToolResult as ToolResult
from napari_coseg.tools.stereo.result import DisparityResult as DisparityResult
