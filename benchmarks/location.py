"""`location` on lesions placed in healthy brains, against the distances in their true labels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.common import DATA, print_table
from napari_coseg import cosegment, read_scan
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.shapes import bounding_box, grown, main_parts
from napari_coseg.results.location import locations
from napari_coseg.scan.scan import Scan

FLUID, GREY, WHITE = 1, 2, 3
RADIUS, APART = 3.0, 4.0  # mm


def shares_right(folder: Path, widened: float = 0.0, count: int = 25) -> dict[str, float]:
    """By true location. The ventricles are first `widened` by so many millimetres."""
    result = cosegment(folder / "t1.nii.gz")
    scan, box = result.scans[0], bounding_box(result.masks[0], 4)
    (truth,) = (read_scan(each).data[box] for each in folder.glob("*") if each.name != "t1.nii.gz")
    x, y, z = AtlasFit(result.to_atlas[0]).places(scan.shape)[:, *box]
    values, spacing = scan.data.copy(), scan.spacing
    lateral = main_parts((truth == FLUID) & (z > 8) & (abs(x) > 2), 0.3)
    wide = grown(lateral, spacing, widened)
    values[box][wide] = np.median(values[box][lateral])
    to_fluid, to_grey = (
        ndimage.distance_transform_edt(~each, spacing)
        for each in (wide | (truth == FLUID), (truth == GREY) & ~wide)
    )
    white, high = (truth == WHITE) & ~wide, z > 35  # above the deep nuclei
    by_ventricle = grown(wide, spacing, RADIUS + 0.5) & (to_fluid >= RADIUS)
    centres = {
        "periventricular": white & by_ventricle,
        "juxtacortical": white & high & (abs(to_grey - RADIUS) < 0.5) & (to_fluid > 15),
        "deep": white & (z > 10) & (np.minimum(to_fluid, to_grey) > RADIUS + APART),
        "infratentorial": white & (z < -32) & (y < -20) & (abs(x) < 25),
    }
    rng, right = np.random.default_rng(0), {}
    for name, allowed in centres.items():
        labels, points = np.zeros(scan.shape, np.uint8), np.argwhere(allowed)
        near = np.argwhere(np.ones((9, 9, 9))) - 4
        ball = near[np.linalg.norm(near * spacing, axis=1) <= RADIUS]
        for number, centre in enumerate(rng.choice(points, count), 1):
            labels[box][*(centre + ball).T] = number
        dark = np.where(labels > 0, np.median(values[box][truth == GREY]), values)
        found = locations(labels, Scan.on(scan.grid, dark), result.to_atlas[0], result.masks[0])
        right[name] = float(np.mean([each == name for each in found.values()]))
    return right


def rows() -> Iterator[list]:
    for folder in sorted(DATA.glob("ibsr18/*/")):
        for widened in 0.0, 6.0:
            yield [folder.name, widened, *shares_right(folder, widened).values()]


def main() -> None:
    header = ["brain", "widened, mm", "periventricular", "juxtacortical", "deep", "infratentorial"]
    print_table("Share of placed lesions given their location", header, rows())
