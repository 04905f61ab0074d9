"""Change between two visits on real MS scans, beside subtraction; and the automatic mask."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.common import DATA, dice, print_table, timed
from napari_coseg import CosegOptions, CosegResult, read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.session import Session
from napari_coseg.image.masks.tissue import tissue_mask
from napari_coseg.image.resampling import grid_matrix, resample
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


def accuracy_rows() -> Iterator[tuple]:
    for case, masked in (
        ("patient01", True),
        ("patient03", True),
        ("patient01", False),
        ("patient03", False),
        ("patient01/raw", False),
    ):
        patient = case.removesuffix("/raw")
        brain, truth = labels(patient, "brainmask"), labels(patient, "change_mask")
        session = Session(*visits(FOLDER / case), masks=(brain, brain) if masked else (None, None))
        seconds, result = timed(lambda: session.run(CHANGE))  # noqa: B023
        found = [
            each.residual[0] | each.residual[1]
            if case == patient
            else on_common_grid(each, FOLDER / case)
            for each in (result, session.run(CHANGE.updated(histogram_weight=0)))
        ]
        baseline = best_subtraction(visits(FOLDER / patient), brain, truth) if masked else ""
        scores = (dice(each, truth) for each in found)
        yield case, "given" if masked else "automatic", *scores, baseline, seconds


def mask_rows() -> Iterator[tuple]:
    for patient in ("patient01", "patient03"):
        brain, truth = labels(patient, "brainmask"), labels(patient, "change_mask")
        for number, scan in enumerate(visits(FOLDER / patient), 1):
            values = scan.channels.astype(np.float32)
            seconds, mask = timed(lambda: tissue_mask(values, scan.spacing, scan.unit))  # noqa: B023
            yield f"{patient}, visit {number}", dice(mask, brain), mask[truth].mean(), seconds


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


def main() -> None:
    # First, so that loading compiled code is not timed below.
    print_table("Change on a 256×256 slice", ["Run", "ms"], slice_rows())
    header = ["Case", "Brain mask", "Dice", "Without histograms", "Best subtraction", "Seconds"]
    print_table("Change between visits", header, accuracy_rows())
    header = ["Scan", "Dice with the given mask", "Share of the changes inside", "Seconds"]
    print_table("The automatic brain mask", header, mask_rows())
