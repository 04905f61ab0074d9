"""The mutual information of two foregrounds after affine registration."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.picture import coarse_grid
from napari_coseg.coseg.view import View
from napari_coseg.image.resampling import grid_matrix, itk_image

_BINS = 16
_DARKEST = 0.25  # a black object must still differ from the empty background


def foreground_information(
    pictures: Sequence[View], labels: Sequence[np.ndarray], progress: Progress
) -> float:
    """In nats, between the two pictures' brightness with their backgrounds blanked."""
    if not all(region.any() for region in labels):
        return 0.0
    (fixed, centre, size), (moving, other_centre, other_size) = map(_cut_out, pictures, labels)
    ndim = len(centre)
    start = sitk.AffineTransform(ndim)
    start.SetCenter(centre)
    start.SetTranslation(np.subtract(other_centre, centre).tolist())
    start.Scale(other_size / size)
    progress.check()
    fitted = sitk.AffineTransform(start)
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # several would add up in a different order each time
    method.SetMetricAsMattesMutualInformation(_BINS)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(min(fixed.GetSpacing()), 0.01, 60)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(fitted, inPlace=True)
    method.AddCommand(
        sitk.sitkIterationEvent, lambda: progress.cancelled and method.StopRegistration()
    )
    with contextlib.suppress(RuntimeError):  # tiny or flat images: the moments' match stands
        method.Execute(fixed, moving)
    progress.check()
    return max(_information(fixed, sitk.Resample(moving, fixed, way)) for way in (start, fitted))


def _cut_out(picture: View, region: np.ndarray) -> tuple[sitk.Image, list[float], float]:
    """The foreground on the picture's cells, its centre and its radius of gyration."""
    cells = coarse_grid(picture)
    shown = (_DARKEST + (1 - _DARKEST) * picture.brightness.clip(0, 1)) * region
    image = itk_image(cells.shrink(shown), grid_matrix(cells.spacing, [0.0] * region.ndim))
    points = np.argwhere(cells.shrink(region) > 0) * cells.spacing
    radius = np.sqrt(points.var(axis=0).sum()) + min(cells.spacing)
    return image, points.mean(axis=0).tolist(), float(radius)


def _information(first: sitk.Image, second: sitk.Image) -> float:
    values = [sitk.GetArrayFromImage(image).ravel().clip(0, 1) for image in (first, second)]
    joint = np.histogram2d(values[0], values[1], _BINS, [(0, 1), (0, 1)])[0] / values[0].size
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return float(np.sum(joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])))
