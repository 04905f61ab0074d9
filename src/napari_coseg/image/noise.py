"""How much noise an image holds, and the image seen through it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from napari_coseg._base.progress import Progress
from napari_coseg.image.filters import masked_mean

_BLOCK = 8
_MOST_BLOCKS = 4096
_FLATTEST = 0.2  # of the blocks
_BANDS = 10
_LEAST_BLOCKS = 6  # in a band
_CLEAR_GROWTH = 1.5  # of the variance, from the darkest band to the brightest
_STILL_GROWING = 1.1  # from the middle to the brightest; cubed, from the second darkest
_EVERYWHERE = 0.7  # the least ratio of the robust variance to the plain one
_MEAN_OF_SMALLER = 0.515  # of the lower three quarters of |x|, for standard normal x
_MISFIT = 0.25  # as a logarithm


def noise_level(
    image: np.ndarray, spacing: tuple[float, ...], mask: np.ndarray | None, blurred: bool = False
) -> float:
    """The standard deviation of the noise in one finite channel, inside `mask`.

    Small blocks are ranked by their low frequencies, and the noise is read from the other
    frequencies of the flattest. For white noise the two are independent, so the choice adds no
    bias (after Ponomarenko et al. 2007). `blurred` noise, as CT and MR reconstruction leave it,
    lacks the highest frequencies, so it is read from middle ones.
    """
    blocks = _blocks(image, spacing, mask)
    inside = image if mask is None else image[mask]
    # Saturation and padding hide the noise.
    clear = np.isin(blocks, [inside.min(), inside.max()]).mean(axis=(1, 2)) < 0.05
    if np.count_nonzero(clear) >= 0.02 * len(blocks):
        blocks = blocks[clear]
    return float(np.sqrt(np.median(_flattest(blocks, _FLATTEST, blurred)[1])))


class ShotNoise(NamedTuple):
    """Noise whose variance is `gain * value + floor`, as that of counted photons is."""

    gain: float
    floor: float
    least: float

    def deviation(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(self.gain * means + self.floor, self.least))


def shot_noise(
    image: np.ndarray, spacing: tuple[float, ...], mask: np.ndarray | None
) -> ShotNoise | None:
    """How the noise grows with brightness, if it clearly does.

    It is measured as by `noise_level`, in each band of brightness.
    """
    blocks = _blocks(image, spacing, mask)
    blocks = blocks[(blocks == image.max()).mean(axis=(1, 2)) < 0.05]
    if len(blocks) < _LEAST_BLOCKS * _BANDS:
        return None
    means = blocks.mean(axis=(1, 2))
    order = np.argsort(means)
    # Bands of equal counts would all lie in the background of a sparse image.
    ranks = np.linspace(0, 1, len(order))
    levels = means[order].clip(max=means[order[-_LEAST_BLOCKS]]) - means[order[0]]
    places = ranks + levels / (levels[-1] or 1.0)
    bands = np.split(order, np.searchsorted(places, np.linspace(0, 2, _BANDS + 1)[1:-1]))
    bands = [band for band in bands if len(band) >= _LEAST_BLOCKS / 2]
    measured = [_flattest(blocks[band], 0.5) for band in bands]
    values, variances = np.array([[each.mean() for each in band] for band in measured]).T
    if not (variances.max() > 0 and np.ptp(values) > 0):
        return None
    # Edges and thin lines, unlike noise, leave most pixels alone. So do rare photons, in the dark.
    flat = np.array([_robust_variance(blocks[band]) for band in bands]) > _EVERYWHERE * variances
    if not flat[-1]:
        return None
    line = np.interp(values, values[[0, -1]], variances[[0, -1]])
    flat = variances <= np.where(flat, 1.5, 1.1) * line
    values, variances = values[flat], variances[flat]
    middle = np.interp(values[[0, -1]].mean(), values, variances)
    if variances[-1] < max(_STILL_GROWING * middle, _STILL_GROWING**3 * variances[:-1][:2].max()):
        return None  # even noise that was clipped at black
    least = max(variances.min(), variances.max() / 1000)
    gain, floor = np.polyfit(values, variances, 1, w=1 / (variances + variances.mean() / 4))
    fitted = ShotNoise(gain, floor, least)
    expected = fitted.deviation(values) ** 2
    misfit = np.median(np.abs(np.log(variances.clip(min=least) / expected)))
    return fitted if expected[-1] > _CLEAR_GROWTH * expected[0] and misfit < _MISFIT else None


def _robust_variance(blocks: np.ndarray) -> float:
    """From the smaller of the differences between neighbours' differences."""
    steps = np.sort(np.abs(np.diff(np.diff(blocks.astype(float)), axis=1)).ravel()) / 2
    smaller = steps[: 3 * steps.size // 4]
    return float(smaller.mean() / _MEAN_OF_SMALLER) ** 2 if smaller.size else 0.0


def _flattest(blocks: np.ndarray, share: float, blurred: bool = False) -> tuple[Any, Any]:
    """The means of that share of the blocks which are flattest, and their noise variances."""
    power = fft.dctn(blocks.astype(float), axes=(1, 2), norm="ortho") ** 2
    frequency = np.indices(power.shape[1:]).sum(axis=0)
    if not frequency.any():
        return blocks.ravel(), np.zeros(len(blocks))
    low, high = (0.2, 0.5) if blurred and frequency.max() > 2 else (1 / 3, 1.0)
    slow = frequency <= low * frequency.max()
    measured = ~slow & (frequency <= high * frequency.max())
    order = np.argsort(power[:, slow & (frequency > 0)].sum(axis=1))
    kept = order[: max(round(share * len(order)), 8)]
    return blocks[kept].mean(axis=(1, 2)), power[kept][:, measured].mean(axis=1)


def local_mean(
    image: np.ndarray,
    width: float,
    spacing: tuple[float, ...],
    mask: np.ndarray | None,
    progress: Progress | None = None,
) -> np.ndarray:
    """A Gaussian mean over `mask`, whose standard deviation is `width` of the finest pixels."""
    widths = [width * min(spacing) / step for step in spacing]
    return masked_mean(
        image, np.ones(image.shape, bool) if mask is None else mask, widths, progress
    )


def mean_taps(width: float, spacing: tuple[float, ...], axis: int) -> np.ndarray:
    """The weights of `local_mean` along one axis."""
    impulse = np.pad(np.ones(1), round(5 * width) + 1)
    return local_mean(impulse, width * min(spacing) / spacing[axis], (1.0,), None)


def _blocks(image: np.ndarray, spacing: tuple[float, ...], mask: np.ndarray | None) -> np.ndarray:
    """A sample of blocks in the plane of the finest axes: the largest that fit in `mask`."""
    if image.ndim == 1:
        return _blocks(image[np.newaxis], spacing * 2, None if mask is None else mask[np.newaxis])
    order = sorted(range(image.ndim), key=lambda a: (image.shape[a] >= _BLOCK, -spacing[a], a))
    for size in (_BLOCK, _BLOCK // 2, 2, 1):
        tiles = _tiles(image.transpose(order), size)
        if mask is None:
            places = np.argwhere(np.ones(tiles.shape[:-2], bool))
        else:
            places = np.argwhere(_tiles(mask.transpose(order), size).all(axis=(-2, -1)))
        if len(places) >= 8 or (size <= 2 and len(places)):
            break
    return tiles[*places[:: len(places) // _MOST_BLOCKS + 1].T]


def _tiles(image: np.ndarray, size: int) -> np.ndarray:
    height, width = (min(size, n) for n in image.shape[-2:])
    windows = np.lib.stride_tricks.sliding_window_view(image, (height, width), axis=(-2, -1))
    return windows[..., ::height, ::width, :, :]
