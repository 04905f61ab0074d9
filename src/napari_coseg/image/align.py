"""Rigid alignment of two visits by mutual information, and a check of how well they agree."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.resampling import box_matrix, grid_matrix, itk_image, moved
from napari_coseg.image.sampling import Lattice, sample, thumbnail

# Cells across the region, from the level that searches widely to the one that is accurate.
_CELLS = {2: (32, 80, 256), 3: (22, 45, 90)}
_SAMPLES = (3_000, 8_000, 30_000)
_TURNS = np.radians(25.0) * np.array([1, -1, 2, -2])

#: Below this agreement the images do not show the same anatomy in the same place.
MIN_AGREEMENT = 0.65


class Placed(NamedTuple):
    """An image, the region to align it by, and the matrix from its indices to the world."""

    image: np.ndarray
    region: np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True)
class Alignment:
    """The motion from the first image's world to the second's.

    `agreement` is then the correlation of their detail, and `shift` how far the motion carries a
    typical point of the tissue.
    """

    motion: np.ndarray
    agreement: float
    shift: float = 0.0


def align(
    first: Placed, second: Placed, mode: str, progress: Progress, guess: np.ndarray | None = None
) -> Alignment:
    """Align two images. `mode` is "always", "never" or "auto": unless they already are.

    `guess` is a rough motion to try early, which need not be quite rigid.
    """
    # A fixed order makes the answer for swapped images the exact inverse.
    if precedence(second) < precedence(first):
        found = align(
            second, first, mode, progress, None if guess is None else np.linalg.inv(guess)
        )
        return Alignment(np.linalg.inv(found.motion), found.agreement, found.shift)
    pair = _Pyramid(first, second, progress)
    still = np.eye(len(first.matrix))
    before = pair.fit(still)
    if mode == "never" or (mode == "auto" and np.isclose(before.agreement, 1, atol=1e-4)):
        return Alignment(still, before.best)
    motion = _search(pair, guess, progress)
    after = pair.fit(motion)
    # A featureless object can be turned freely, and a lesion would then be matched away.
    margin = 0.05 if mode == "auto" else 0.0
    gain = after.robust_agreement - before.robust_agreement
    if after.robust_agreement < 0.3 or gain <= margin * (1 - before.robust_agreement):
        return Alignment(still, before.best)
    distances = np.linalg.norm(moved(motion, pair.points) - pair.points, axis=1)
    return Alignment(motion, after.best, float(distances.mean()))


def align_contrast(fixed: Placed, moving: Placed, progress: Progress) -> tuple[np.ndarray, float]:
    """The small motion between two contrasts of one sitting, and how far it carries the tissue.

    One under half of the finest cell counts as none, which spares aligned scans a blur. So does
    one so large that the search must have failed.
    """
    pair, motion = _Pyramid(fixed, moving, progress), np.eye(len(fixed.matrix))
    for number in (1, 2):
        motion = _register(pair, pair.level(number), number, motion, progress)
        shift = float(np.linalg.norm(moved(motion, pair.points) - pair.points, axis=1).mean())
        if not pair.cells[-1] / 2 < shift < pair.cells[0] * 2:
            return np.eye(len(motion)), 0.0
    return motion, shift


def precedence(placed: Placed) -> tuple[float, ...]:
    """A key that sorts finer grids first, and is the same however the images are given."""
    values = thumbnail(placed.image).astype(np.float64)
    spread = np.abs(values - values.mean()).mean() / (values.std() or 1.0)
    return abs(np.linalg.det(placed.matrix)), spread, *placed.matrix.ravel()


class _Fit(NamedTuple):
    agreement: float
    robust_agreement: float  # in which no single lesion counts for much

    @property
    def best(self) -> float:
        return max(self.agreement, self.robust_agreement)


class _Pyramid:
    """Both images at several resolutions, and points of the first at which to compare them."""

    def __init__(self, fixed: Placed, moving: Placed, progress: Progress) -> None:
        self.ndim = fixed.image.ndim
        self._progress = progress
        box = shapes.bounding_box(fixed.region)
        lengths = np.linalg.norm(fixed.matrix[:-1, :-1], axis=0) * fixed.region[box].shape
        self.cells = [float(lengths.max()) / count for count in _CELLS[self.ndim]]
        self.finest = [self._shrunk(_cropped(each), self.cells[-1]) for each in (fixed, moving)]
        self._details = [_detail(each) for each in self.finest]
        indices = np.argwhere(ndimage.binary_dilation(self.finest[0].region, iterations=2))
        self._indices = np.random.default_rng(0).permutation(indices)[:20_000]
        self.points = moved(self.finest[0].matrix, self._indices)
        self.centre = self.points.mean(axis=0)

    def level(self, number: int) -> list[Placed]:
        if number == len(self.cells) - 1:  # detail alone, since shading would pull at the result
            return [each._replace(image=detail) for each, detail in zip(self.finest, self._details)]
        return [self._shrunk(each, self.cells[number]) for each in self.finest]

    def _shrunk(self, placed: Placed, cell: float) -> Placed:
        self._progress.check()
        spacing = np.linalg.norm(placed.matrix[:-1, :-1], axis=0)
        grid = Lattice(placed.image.shape, spacing, cell)
        matrix = placed.matrix @ grid_matrix(grid.factors, grid.origin)
        return Placed(grid.shrink(placed.image), grid.shrink(placed.region) > 0, matrix)

    def fit(self, motion: np.ndarray) -> _Fit:
        self._progress.check()
        to_moving = np.linalg.inv(self.finest[1].matrix) @ motion
        indices = moved(to_moving, self.points)
        inside = np.all((indices > -0.5) & (indices < np.array(self._details[1].shape) - 0.5), 1)
        own = self._details[0][tuple(self._indices[inside].T)]
        other = ndimage.map_coordinates(
            self._details[1], indices[inside].T, order=1, mode="nearest"
        )
        if inside.mean() < 0.1 or not own.any() or not other.any():
            return _Fit(0.0, 0.0)
        return _Fit(_cosine(own, other), robust_correlation(own, other))


def _cropped(placed: Placed) -> Placed:
    box = shapes.bounding_box(placed.region, margin=max(placed.region.shape) // 16)
    image = placed.image[box]
    inside = sample(image, placed.region[box])
    if inside.size:  # bone, fat or a hot pixel would otherwise take up most of the histogram
        low, high = np.percentile(inside, [0.5, 99.5])
        if high > low:
            image = np.clip((image - low) / (high - low), -1.0, 1.5)
    return Placed(image, placed.region[box], placed.matrix @ box_matrix(box))


def _detail(placed: Placed) -> np.ndarray:
    """The image without its noise and its shading."""
    spacing = np.linalg.norm(placed.matrix[:-1, :-1], axis=0)
    sigma = np.median(spacing) / spacing
    fine, broad = (ndimage.gaussian_filter(placed.image, k * sigma, truncate=3) for k in (0.8, 3))
    return fine - broad


def robust_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two band-passed samples, squashed by tanh so that lesions weigh little."""
    if not first.any() or not second.any():
        return 0.0
    return _cosine(*(np.tanh(each / np.abs(each).mean()) for each in (first, second)))


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def _search(pair: _Pyramid, guess: np.ndarray | None, progress: Progress) -> np.ndarray:
    """Register from the headers' placement and from matched centres; if need be, turned too."""
    coarsest = pair.level(0)
    centres = [_centre_of_mass(each) for each in coarsest]
    ones = [1.0] * pair.ndim
    to_origin, to_moving = grid_matrix(ones, -centres[0]), grid_matrix(ones, centres[1])
    turned = [to_moving @ turn @ to_origin for turn in _turns(pair.ndim)]
    if guess is not None and np.linalg.det(guess) > 0:
        left, _, right = np.linalg.svd(guess[:-1, :-1])
        rigid = grid_matrix(ones, moved(guess, centres[0]))
        rigid[:-1, :-1] = left @ right
        turned.insert(0, rigid @ to_origin)
    best, score = np.eye(pair.ndim + 1), -np.inf
    for tried, start in enumerate([best, to_moving @ to_origin, *turned]):
        motion = _register(pair, coarsest, 0, start, progress)
        fit = pair.fit(motion)
        if fit.robust_agreement > score + 0.02:
            best, score = motion, fit.robust_agreement
        if tried and score > MIN_AGREEMENT:
            break
    for number in (1, 2):
        progress.report(number / 3, "Aligning the visits")
        best = _register(pair, pair.level(number), number, best, progress)
    return best


def _centre_of_mass(placed: Placed) -> np.ndarray:
    weights = np.maximum(placed.image - placed.image.mean(), 0) + 1e-12
    return moved(placed.matrix, np.array(ndimage.center_of_mass(weights)))


def _turns(ndim: int) -> Iterator[np.ndarray]:
    for angle, (i, j) in itertools.product(_TURNS, itertools.combinations(range(ndim), 2)):
        generator = np.zeros((ndim + 1, ndim + 1))
        generator[i, j], generator[j, i] = -angle, angle
        yield linalg.expm(generator)


def _register(
    pair: _Pyramid, images: list[Placed], level: int, start: np.ndarray, progress: Progress
) -> np.ndarray:
    """The motion near `start` with most mutual information, or `start` if ITK finds none."""
    fixed, moving = images
    import SimpleITK as sitk

    transform = sitk.Euler3DTransform() if pair.ndim == 3 else sitk.Euler2DTransform()
    transform.SetCenter(pair.centre.tolist())
    transform.SetMatrix(start[:-1, :-1].ravel().tolist(), 1e-6)
    transform.SetTranslation((moved(start, pair.centre) - pair.centre).tolist())
    region = ndimage.binary_dilation(fixed.region, iterations=2)
    cell = max(pair.cells[level], np.linalg.norm(fixed.matrix[:-1, :-1], axis=0).min())
    radius = float(np.sqrt(np.mean((pair.points - pair.centre) ** 2) * 2))
    angles = len(transform.GetParameters()) - pair.ndim

    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)  # sums over threads differ from run to run
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(32 if level else 20)
    method.SetMetricFixedMask(itk_image(region.astype(np.uint8), fixed.matrix))
    # Samples off the grid keep interpolation from favouring whole-pixel shifts.
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(_SAMPLES[level] / region.sum(), 1.0), seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        cell / (2 if level else 1),
        cell / 60,
        60,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=0,
    )
    method.SetOptimizerScales([radius**2] * angles + [1.0] * pair.ndim)
    method.SetInitialTransform(transform, inPlace=True)
    method.AddCommand(
        sitk.sitkIterationEvent, lambda: progress.cancelled and method.StopRegistration()
    )
    try:
        method.Execute(*(itk_image(each.image, each.matrix) for each in (fixed, moving)))
    except RuntimeError:  # the images do not overlap from this start
        return start
    finally:
        method.RemoveAllCommands()
        progress.check()
    motion = np.eye(pair.ndim + 1)
    motion[:-1, :-1] = np.reshape(transform.GetMatrix(), (pair.ndim, pair.ndim))
    motion[:-1, -1] = transform.TransformPoint([0.0] * pair.ndim)
    return motion
