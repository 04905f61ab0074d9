"""How much noise an image holds, and the image seen through it."""

from __future__ import annotations

import numpy as np
from scipy import fft

from napari_coseg._base.progress import Progress
from napari_coseg.image.filters import masked_mean

_BLOCK = 8
_MOST_BLOCKS = 4096
_FLATTEST = 0.2  # of the blocks


def noise_level(
    image: np.ndarray, spacing: tuple[float, ...], mask: np.ndarray | None, blurred: bool = False
) -> float:
    """The standard deviation of the noise in one finite channel, inside `mask`.

    Small blocks are ranked by their low frequencies, and the noise is read from the other
    frequencies of the flattest. For white noise the two are independent, so the choice adds no
    bias (after Ponomarenko et al. 2007). `blurred` noise, as CT and MR reconstruction leave it,
    lacks the highest frequencies, so it is read from middle ones.
    """
    inside = image if mask is None else image[mask]
    blocks = _blocks(image, spacing, mask)
    # Saturation and padding hide the noise.
    clear = np.isin(blocks, [inside.min(), inside.max()]).mean(axis=(1, 2)) < 0.05
    if np.count_nonzero(clear) >= 0.02 * len(blocks):
        blocks = blocks[clear]
    power = fft.dctn(blocks.astype(float), axes=(1, 2), norm="ortho") ** 2
    frequency = np.indices(power.shape[1:]).sum(axis=0)
    if not frequency.any():
        return 0.0
    low, high = (0.2, 0.5) if blurred and frequency.max() > 2 else (1 / 3, 1.0)
    slow = frequency <= low * frequency.max()
    measured = ~slow & (frequency <= high * frequency.max())
    order = np.argsort(power[:, slow & (frequency > 0)].sum(axis=1))
    flattest = power[order[: max(round(_FLATTEST * len(order)), 8)]]
    return float(np.sqrt(np.median(flattest[:, measured].mean(axis=1))))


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
