"""The atlas fit and the brain mask, against SimpleITK's affine registration of the same atlas."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import SimpleITK as sitk

from benchmarks.common import DATA, dice, print_table
from napari_coseg import read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.coarse import Channel
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.search import USUAL_ZOOM, place_atlas
from napari_coseg.image.kind import recognise
from napari_coseg.image.masks.tissue import on_dark_air

SETS = {
    "skull on, 4.4 mm FLAIR": "ms_isbi2015/*/flair.nii.gz",
    "skull on, 3 mm FLAIR": "ms_longitudinal/*/study1_flair.nii.gz",
    "stripped, 1 mm T1": "ibsr18/*/t1.nii.gz",
    "stripped, 1 mm glioma": "brats2018/TCIA0*/flair.nii.gz",
}


def as_itk(array: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(array.T.astype(np.float32))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def template(with_skull: bool) -> sitk.Image:
    """The atlas's T1. For a head it gets a drawn scalp, without which it swells to the skin."""
    t1, depth = (np.concatenate([m[:0:-1], m]) for m in map(maps.atlas_map, ("t1", "depth")))
    affine = np.diag([maps.STEP] * 3 + [1.0])
    affine[:3, 3] = maps.CORNER - ((maps.SHAPE[0] - 1) * maps.STEP, 0, 0)
    return as_itk(t1 + with_skull * ((depth < -10) & (depth > -17)), affine)


def simpleitk_fit(subject: StandardSubject, atlas: sitk.Image) -> np.ndarray:
    """Mutual information at 6 and then 3 mm, from the centres of mass and the usual size."""
    scan = as_itk(subject.values[0], subject.affine)
    scan = sitk.BinShrink(scan, [max(round(3 / step), 1) for step in subject.spacing])
    moments = sitk.CenteredTransformInitializerFilter.MOMENTS
    start = sitk.CenteredTransformInitializer(scan, atlas, sitk.AffineTransform(3), moments)
    transform = sitk.AffineTransform(start)
    transform.Scale(USUAL_ZOOM)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.3, 0.1], 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.05, 100, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([3, 0])
    method.SetInitialTransform(transform)
    method.Execute(scan, atlas)
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return matrix @ subject.affine


def our_fit(subject: StandardSubject) -> np.ndarray:
    channel = Channel.of(*on_dark_air(subject.values[0]))
    view, fit = place_atlas(channel, subject.spacing, "mm", subject.affine, Progress())
    return fit.matrix @ view.from_volume


def our_mask(subject: StandardSubject) -> np.ndarray:
    return recognise(subject.values, subject.spacing, "mm", subject.affine).mask


def cpu_time(work: Callable[..., Any], *given: Any) -> tuple[float, Any]:
    start = time.process_time()
    value = work(*given)
    return time.process_time() - start, value


def rows() -> Iterator[list[Any]]:
    for name, pattern in SETS.items():
        figures = []
        for path in sorted(DATA.glob(pattern)):
            subject, given = StandardSubject.of(read_scan(path)), path.with_name("brainmask.nii.gz")
            truth = subject.take(read_scan(given).data) if given.exists() else subject.values[0]
            if not figures:
                our_mask(subject)  # loads the compiled code and the atlas
            row = []
            for seconds, to_atlas in (
                cpu_time(simpleitk_fit, subject, template(given.exists())),
                cpu_time(our_fit, subject),
            ):
                placed = AtlasFit(to_atlas).sample("depth", subject.shape) > 0
                row += [seconds, dice(placed, truth > 0)]
            seconds, mask = cpu_time(our_mask, subject)
            figures.append([*row, seconds, dice(mask, truth > 0)])
        yield [name, *np.mean(figures, axis=0).tolist()]


def white_matter() -> Iterator[list[Any]]:
    for path in sorted(DATA.glob("ibsr18/*/t1.nii.gz")):
        subject = StandardSubject.of(read_scan(path))
        truth = subject.take(read_scan(path.with_name("labels.nii.gz")).data) == 3
        bent = recognise(subject.values, subject.spacing, "mm", subject.affine).atlas
        fits = AtlasFit(simpleitk_fit(subject, template(False))), AtlasFit(bent.to_atlas), bent
        whites = (fit.sample("white", subject.shape) > 0.5 for fit in fits)
        yield [path.parent.name, *(dice(white, truth) for white in whites)]


def main() -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    header = ["Scans", "SimpleITK s", "Dice", "Our affine fit s", "Dice", "Whole mask s", "Dice"]
    print_table("Atlas fit and brain mask: CPU seconds on one thread, means", header, rows())
    header = ["Scan", "SimpleITK", "Our affine fit", "Bent"]
    print_table("The atlas's white matter against manual labels: Dice", header, white_matter())
