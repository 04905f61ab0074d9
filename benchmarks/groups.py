"""Images compared with each other: real sets, fainter copies, planted faults, and scaling."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import imageio.v3 as iio
import numpy as np
from scipy import ndimage
from skimage import transform

from benchmarks.common import DATA, dice, print_table
from napari_coseg import cell_pair, cosegment_group

Labelled = tuple[np.ndarray, np.ndarray | None]  # a normal picture has no mask
_OTHERS = "histology_glas", "monuseg", "em_membranes", "em_mito", "worms"


def read(name: str) -> list[Labelled]:
    folders = sorted(path.parent for path in (DATA / name).glob("*/image.png"))
    masks = (each / "mask.png" for each in folders)
    return [
        (iio.imread(mask.with_name("image.png")), iio.imread(mask) > 0 if mask.exists() else None)
        for mask in masks
    ]


def perturbed(pictures: Sequence[Labelled], seed: int = 7) -> Iterator[Labelled]:
    """Mirrored, resized by 0.6 to 1, and with a gamma of 0.8 to 1.25."""
    rng = np.random.default_rng(seed)
    for image, mask in pictures:
        shape = np.rint(np.multiply(image.shape[:2], rng.uniform(0.6, 1)))
        image = transform.resize(image[:, ::-1], shape) ** rng.uniform(0.8, 1.25)
        mask = None if mask is None else transform.resize(mask[:, ::-1], shape)
        yield np.rint(255 * image).astype(np.uint8), mask


def planted(name: str, seed: int) -> Iterator[Labelled]:
    """Five pictures, of which two have a disc that is darker, paler, blurred or speckled."""
    rng = np.random.default_rng(seed)
    for number, (image, _) in enumerate(read(f"pictures/{name}")[:5]):
        shape = np.rint(np.multiply(image.shape[:2], 300 / max(image.shape)))
        image = transform.resize(image, shape, preserve_range=True)
        rows, columns = (
            np.indices(image.shape[:2]) - (rng.uniform(0.3, 0.7, 2) * shape)[:, None, None]
        )
        disc = np.hypot(rows, columns) < rng.uniform(18, 32)
        if number < 2:
            widths = (1.5, 1.5, 0)[: image.ndim]
            grain = ndimage.gaussian_filter(rng.normal(size=image.shape), widths)
            speckled = image.mean((0, 1)) + 1.5 * image.std() * grain / grain.std()
            blurred = ndimage.gaussian_filter(image, np.multiply(widths, 3))
            image[disc] = (image / 2, image / 2 + 128, blurred, speckled)[(2 * seed + number) % 4][
                disc
            ]
        yield image.clip(0, 255).astype(np.uint8), disc if number < 2 else None


def scores(groups: Sequence[Sequence[Labelled]], **options: Any) -> list[float]:
    """The mean Dice, and the mean % of a normal picture that is marked."""
    dices, marked = [], []
    for group in groups:
        axis = -1 if group[0][0].ndim == 3 else None
        results = cosegment_group([image for image, _ in group], channel_axis=axis, **options)
        for result, (_, mask) in zip(results, group):
            if mask is None:
                marked.append(100 * result.residual[0].mean())
            else:
                dices.append(dice(result.residual[0], mask))
    return [float(np.mean(dices)), float(np.mean(marked))]


def report(**options: Any) -> None:
    sets = {name: [read(f"pictures/{name}")] for name in ("breast_us", "retina_idrid")}
    sets |= {f"{name}, perturbed": [[*perturbed(each[0])]] for name, each in sets.items()}
    sets["planted"] = [[*planted(name, seed)] for seed, name in enumerate(_OTHERS)]
    rows = (
        [name, *scores(groups, **options), scores(groups, histogram_weight=0, **options)[0]]
        for name, groups in sets.items()
    )
    print_table("Groups", ["data", "Dice", "% of a normal", "no histogram term"], rows)


def seconds(count: int) -> float:
    wells = [cell_pair((128, 128), seed).control for seed in range(count)]
    start = time.process_time()
    cosegment_group(wells)
    return time.process_time() - start


def main() -> None:
    report()
    print_table("Scaling", ["images", "CPU s"], ([count, seconds(count)] for count in (100, 1000)))
