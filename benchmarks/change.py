"""Change between two visits on real MS scans, beside subtraction."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.common import DATA, dice, print_table, timed
from napari_coseg import CosegOptions, CosegResult, agreement, cosegment, read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.session import Session
from napari_coseg.image.resampling import grid_matrix, itk_image, resample
from napari_coseg.image.shapes import grown
from napari_coseg.scan.scan import Scan

FOLDER = DATA / "ms_longitudinal"
CHANGE = CosegOptions(task="change")


def visits(folder: Path) -> list[Scan]:
    return [read_scan(folder / f"study{number}_flair.nii.gz") for number in (1, 2)]


def labels(patient: str, name: str) -> np.ndarray:
    return read_scan(FOLDER / patient / f"{name}.nii.gz").data > 0


def best_subtraction(scans: list[Scan], brain: np.ndarray, truth: np.ndarray) -> float:
    """The best Dice of any threshold, smoothing and sign, after dividing out each visit's bias."""
    per_mm = 1 / np.array(scans[0].spacing)
    weight = ndimage.gaussian_filter(brain.astype(np.float32), 10 * per_mm)
    first, second = (
        image * weight / np.maximum(ndimage.gaussian_filter(image, 10 * per_mm), 1e-6)
        for image in (scan.data.astype(np.float32) * brain for scan in scans)
    )
    best = 0.0
    for smoothing in (0.0, 1.0):
        gap = ndimage.gaussian_filter(second - first, smoothing * per_mm)[brain]
        for score in (gap, np.abs(gap)):
            hits = np.cumsum(truth[brain][np.argsort(-score)])
            best = max(best, np.max(2 * hits / (np.arange(1, len(hits) + 1) + truth.sum())))
    return float(best)


def on_common_grid(result: CosegResult, folder: Path) -> np.ndarray:
    """The union of two raw visits' residuals, moved by the data set's own transforms."""
    common = read_scan(folder.parent / "change_mask.nii.gz")
    to_itk = np.diag([-1.0, -1.0, 1.0, 1.0])
    union = np.zeros(common.shape, bool)
    for number, (residual, scan) in enumerate(zip(result.residual, result.scans), 1):
        transform = sitk.ReadTransform(str(folder / f"study{number}_to_common.txt"))
        motion = grid_matrix([1.0] * 3, transform.TransformPoint((0.0, 0.0, 0.0)))
        motion[:3, :3] = np.reshape(transform.GetParameters()[:9], (3, 3))
        to_scan = np.linalg.inv(scan.affine) @ to_itk @ motion @ to_itk @ common.affine
        union |= resample(residual, to_scan, common.shape, 0, Progress()) > 0.5
    return union


def scores(found: np.ndarray, truth: np.ndarray, voxel: float) -> tuple[float, float]:
    """Dice, and the F1 of lesions of 15 mm³ or more."""
    measured = agreement(found, truth, min_size=15 / voxel)
    return measured.dice, measured.lesion_f1


def accuracy_rows() -> Iterator[tuple]:
    for case, loose in ("patient01", 0), ("patient03", 0), ("patient01/raw", 0), ("patient01", 15):
        patient, scans = case.removesuffix("/raw"), visits(FOLDER / case)
        brain, truth = labels(patient, "brainmask"), labels(patient, "change_mask")
        mask = grown(brain, scans[0].spacing, loose) if loose else None
        session = Session(*scans, masks=(mask, mask))
        seconds, result = timed(lambda: session.run(CHANGE))  # noqa: B023
        if case == patient:
            found = result.residual[0] | result.residual[1]
        else:
            found = on_common_grid(result, FOLDER / case)
        baseline = best_subtraction(scans, brain, truth) if case == patient and not loose else ""
        name = f"{case}, mask {loose} mm too wide" if loose else case
        measured = scores(found, truth, scans[1].voxel_size)
        yield name, *measured, baseline, seconds


def active_rows() -> Iterator[tuple]:
    """Its `newmask` leaves out the growth of old lesions, which the two outlines show."""
    first, second = (DATA / f"ms_mslesseg/P14_visit{number}" for number in (1, 2))
    found = cosegment(first / "flair.nii.gz", second / "flair.nii.gz", "change").residual[1]
    before, after = (read_scan(each / "mask.nii.gz").data > 0 for each in (first, second))
    new = read_scan(second / "newmask.nii.gz").data == 1
    for name, mask in ("found", found), ("outlined at visit 2 only", after & ~before):
        yield name, mask.sum() / 1000, dice(mask, new), dice(mask, after & ~before)


def slice_rows() -> Iterator[tuple]:
    """The 256×256 pixels around the slice with most change."""
    truth = labels("patient01", "change_mask")
    box = np.s_[35:291, 39:295, np.argmax(truth.sum(axis=(0, 1)))]
    scans = [Scan(s.data[box], s.spacing[:2], unit="mm") for s in visits(FOLDER / "patient01")]
    stroke = np.zeros((256, 256), np.uint8)
    stroke[100:103, 90:110] = 2
    runs = {
        "first run": (CHANGE, None),
        "after a stroke": (CHANGE, stroke),
        "after the sensitivity slider": (CHANGE.updated(sensitivity=1.5), stroke),
        "after the smoothness slider": (CHANGE.updated(smoothness=2), stroke),
    }
    times = [
        [timed(lambda: session.run(options, (None, seeds)))[0] for options, seeds in runs.values()]  # noqa: B023
        for session in [Session(*scans) for _ in range(5)]
    ]
    return zip(runs, 1000 * np.min(times, axis=0))


def registered_and_corrected(scans: list[Scan]) -> None:
    """The usual preparation for a subtraction: SimpleITK's rigid registration, and N4 on both."""
    fixed, moving = (itk_image(scan.data.astype(np.float32), scan.affine) for scan in scans)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.01, seed=1)
    method.SetOptimizerAsGradientDescent(1.0, 100, 1e-6, 10)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SetInitialTransform(
        sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform())
    )
    for image in fixed, sitk.Resample(moving, fixed, method.Execute(fixed, moving)):
        small, n4 = sitk.Shrink(image, [4] * 3), sitk.N4BiasFieldCorrectionImageFilter()
        n4.Execute(small, sitk.OtsuThreshold(small, 0, 1))
        image /= sitk.Exp(n4.GetLogBiasFieldAsImage(image))


def speed_rows() -> Iterator[tuple]:
    scans = [read_scan(DATA / f"ms_mslesseg/P14_visit{number}/flair.nii.gz") for number in (1, 2)]
    for name, work in {
        "change": lambda: cosegment(*scans, "change"),
        "SimpleITK: rigid registration and N4": lambda: registered_and_corrected(scans),
    }.items():
        start = time.process_time()
        work()
        yield name, time.process_time() - start


def main() -> None:
    # First, so that loading compiled code is not timed below.
    print_table("Change on a 256×256 slice", ["Run", "ms"], slice_rows())
    header = ["Case", "Dice", "Lesion F1", "Best subtraction", "Seconds"]
    print_table("Change between visits", header, accuracy_rows())
    print_table("Change on a 1 mm pair", ["Work", "CPU seconds"], speed_rows())
    header = ["New tissue", "ml", "Dice with new lesions", "Dice with new and grown"]
    print_table("MSLesSeg P14, visits 1 to 2", header, active_rows())
