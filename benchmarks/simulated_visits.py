"""Two visits made from one real brain, with a known change between them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.change import scores
from benchmarks.common import DATA, print_table
from napari_coseg import Scan, cosegment, read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject

RADII = (3.0, 3.0, 4.0, 5.0, 8.0)  # mm, of the new lesions
GROWTH = (6.0, 9.0)  # the radii of one more lesion at the two visits
SIMULATED = (  # a real brain, its lesions' contrast, and the second visit's slices in mm
    ("ms_mslesseg/P18_visit1/flair", 0.4, 0),
    ("ms_mni/patient07/flair", 0.4, 5),
    ("ms_isbi2015/training01/flair", 0.4, 0),
    ("ms_thick/104252/flair", 0.4, 0),
    ("ibsr18/IBSR_07/t1", -0.35, 3),
    ("ms_mni/patient07/t2", 0.6, 4),
)


class Simulated(NamedTuple):
    before: Scan
    after: Scan
    gained: np.ndarray  # on the grid of `after`


def simulated_visits(
    scan: Scan,
    contrast: float,
    seed: int,
    slices: float = 0.0,
    changed: bool = True,
    radii: Sequence[float] = RADII,
) -> Simulated:
    """Lesions are `contrast` brighter than white matter. The second visit has moved and bent a
    little, and has its own shading, noise, gain and gamma, and `slices` mm thick slices."""
    rng = np.random.default_rng(seed)
    subject = StandardSubject.of(scan)
    found, spacing = recognition_of(subject, Progress()), np.array(subject.spacing)
    white = found.atlas.sample("white", subject.shape) > 0.9
    image = np.maximum(subject.values[0], 0) / np.median(subject.values[0][white])
    places = np.argwhere(white & (np.abs(image - 1) < 0.1))
    axes = np.ix_(*(np.arange(n, dtype=np.float32) for n in image.shape))
    old, new = np.zeros((2, *image.shape), np.float32)
    for before, after in [GROWTH, *((0, radius) for radius in radii)]:
        centre = places[rng.integers(len(places))]
        places = places[np.linalg.norm((places - centre) * spacing, axis=1) > 22]
        distance = np.sqrt(sum(((x - c) * s) ** 2 for x, c, s in zip(axes, centre, spacing)))
        for lesions, radius in (old, before), (new, after if changed else before):
            if radius:
                lesions += np.clip((radius - distance) / 2 + 0.5, 0, 1)
    tissue = np.abs(image - 1) < 0.35
    first, second = (image + tissue * each * (1 + contrast - image) for each in (old, new))

    step = np.array([max(round(slices / spacing[0]), 1), 1, 1])
    middle = (np.array(image.shape) - 1) / 2
    shape = tuple(image.shape // step)
    points = (np.indices(shape, np.float32).T * step - middle) * spacing
    turn = Rotation.from_rotvec(rng.normal(0, 3, 3), degrees=True).as_matrix()
    points = (points @ turn.astype(np.float32) + rng.normal(0, 2, 3)).T
    points += [0.4 * _smooth(shape, 6, rng) for _ in range(3)]
    points = (points.T / spacing + middle).T

    def rescanned(values: np.ndarray) -> np.ndarray:
        thick = ndimage.gaussian_filter1d(values, 0.3 * step[0], axis=0)
        return ndimage.map_coordinates(thick, points, order=1)

    def measured(values: np.ndarray, gain: float, gamma: float, step: np.ndarray) -> Scan:
        shaded = values**gamma * np.exp(0.12 * _smooth(values.shape, 4, rng))
        noisy = np.abs(shaded + rng.normal(0, 0.03, values.shape)) * (values > 0)
        affine = subject.affine @ np.diag([*step, 1])
        return Scan(np.float32(gain * noisy), tuple(spacing * step), affine=affine, unit="mm")

    return Simulated(
        measured(first, 100, 1, np.ones(3)),
        measured(rescanned(second), 700, rng.choice([0.8, 1.25]), step),
        rescanned((new - old) * tissue) > 0.5,
    )


def _smooth(shape: tuple[int, ...], knots: int, rng: np.random.Generator) -> np.ndarray:
    """A field that is drawn from the standard normal at `knots` places along each axis."""
    field = rng.normal(size=(knots,) * len(shape))
    for n in shape:
        field = np.tensordot(field, ndimage.zoom(np.eye(knots), (1, n / knots)), (0, 0))
    return field.astype(np.float32)


def simulated_rows() -> Iterator[tuple]:
    for seed, (name, contrast, slices) in enumerate(SIMULATED):
        scan = read_scan(DATA / f"{name}.nii.gz")
        changed, same = (simulated_visits(scan, contrast, seed, slices, c) for c in (True, False))
        found = cosegment(changed.before, changed.after, "change").residual[1]
        false = sum(cosegment(same.before, same.after, "change").residual_volume) / 1000
        yield name, *scores(found, changed.gained, changed.after.voxel_size), false


def main() -> None:
    header = ["Brain", "Dice", "Lesion F1", "ml found without change"]
    print_table("Simulated visits", header, simulated_rows())
