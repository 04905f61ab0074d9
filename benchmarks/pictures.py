"""Tissue, cells and clinical pictures: their protocols, and `differences` on them."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from scipy import ndimage

from benchmarks.common import DATA, dice, print_table
from napari_coseg import cosegment

PAINTED = ["breast_us", "em_membranes", "em_mito", "histology_glas", "monuseg", "retina_vessels"]
PAINTED += ["skin_ph2", "white_cells_rapid", "worms"]
ARRESTED = [(200, 110), (130, 245), (75, 380), (570, 365)]  # in the PLK1 pair; model-labelled


def cases(name: str) -> list[Path]:
    return [path.parent for path in sorted((DATA / "pictures" / name).glob("*/mask.png"))]


def read(case: Path, name: str = "image") -> np.ndarray:
    return iio.imread(case / f"{name}.png")


def ours(painted: Path, other: Path, **options: Any) -> np.ndarray:
    images, seeds = (painted / "image.png", other / "image.png"), (read(painted, "strokes"), None)
    return cosegment(*images, "object", seeds=seeds, **options).foreground[1]


def transfer(name: str, find: Callable[..., np.ndarray], **options: Any) -> list[float]:
    """With strokes on each picture: the mean Dice on the next, and CPU seconds for a pair."""
    painted, start = cases(name), time.process_time()
    scores = [
        dice(find(case, other, **options), read(other, "mask") > 0)
        for case, other in zip(painted, [*painted[1:], painted[0]])
    ]
    return [float(np.mean(scores)), (time.process_time() - start) / len(painted)]


def abnormal(name: str, **options: Any) -> list[float]:
    """The mean Dice against all normal pictures, and the most % of a normal against the others."""
    normals = sorted((DATA / "pictures" / name).glob("normal*/image.png"))

    def found(image: Path) -> np.ndarray:
        control, *more = (each for each in normals if each != image)
        return cosegment(image, control, references=more, **options).residual[0]

    scores = [dice(found(case / "image.png"), read(case, "mask") > 0) for case in cases(name)]
    return [float(np.mean(scores)), max(100 * float(found(each).mean()) for each in normals)]


def arrested(**options: Any) -> list[int]:
    """How many of the arrested cells are found, and how many regions elsewhere in either image."""
    kinds = "inhibition", "control"
    images = (DATA / f"microscopy/xy_8bit__nuclei_PLK1_{kind}.tif" for kind in kinds)
    treated, control = cosegment(*images, **options).residual
    regions, count = ndimage.label(treated)

    def within(reach: int) -> list[set[int]]:
        boxes = (regions[max(y - reach, 0) : y + reach, x - reach : x + reach] for y, x in ARRESTED)
        return [set(box.flat) - {0} for box in boxes]

    elsewhere = count - len(set.union(*within(60)))  # about the radius of a cell
    return [sum(map(bool, within(30))), elsewhere + ndimage.label(control)[1]]


def _difference_rows(learned: bool) -> Iterator[list[Any]]:
    for method in ("roof", "independent"):
        options = {"compare_by": "learned" if learned else "auto", "method": method}
        figures = [x for name in ("retina_idrid", "breast_us") for x in abnormal(name, **options)]
        yield [method, *figures, *arrested(**options)]


def report_differences(learned: bool = False) -> None:
    header = ["method", "retina", "% of a normal", "breast", "% of a normal", "PLK1", "false"]
    print_table("Differences between pictures", header, _difference_rows(learned))


def main() -> None:
    report_differences()
