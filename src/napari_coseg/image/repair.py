"""Undoing the ordinary damage to a scan. A repair that works in place returns a note, if any."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image.sampling import Lattice, sample_points, spread

_SIGNED = 2**15
_WIDEST_GAP = 16.0  # millimetres
_LEAST_JUMP = 0.1  # as a logarithm
_MUCH = 0.3  # of the fullest slice


def unwrap(image: np.ndarray) -> str:
    """Unsigned 16-bit values that were stored as signed run up to one end and on from the other."""
    if min(image.max(), -image.min()) < _SIGNED - _SIGNED // 8:
        return ""
    negative = image < 0
    if np.mean(image[negative] > -_SIGNED // 4) > 0.5:  # truly signed values gather around zero
        return ""
    image[negative] += 2 * _SIGNED
    return "The brightest values had wrapped to negative 16-bit numbers, and were restored."


def undo_motion(
    volume: np.ndarray, first: np.ndarray, spacing: tuple[float, ...], name: str
) -> str:
    """Align a further contrast rigidly to the `first`, by mutual information."""
    # SimpleITK is slow to import, and a run on one contrast does without it.
    from napari_coseg.image.align import Placed, align_contrast
    from napari_coseg.image.resampling import grid_matrix, resample

    to_world, grid = grid_matrix(spacing, (0, 0, 0)), Lattice(volume.shape, spacing, 2)
    coarse = [grid.shrink(each) for each in (first, volume)]
    region = (coarse[0] > coarse[0].mean()) & ndimage.binary_erosion(coarse[1] != 0, iterations=3)
    if not region.any():
        return ""
    fixed, moving = (Placed(each, region, to_world @ grid.matrix) for each in coarse)
    motion, shift = align_contrast(fixed, moving, Progress())
    if not shift:
        return ""
    # Zero marks what the contrast does not cover, and must not be blended into its edge.
    given, matrix = (
        np.where(volume == 0, np.nan, volume),
        np.linalg.solve(to_world, motion @ to_world),
    )
    volume[...] = np.nan_to_num(resample(given, matrix, volume.shape, 0, Progress()))
    return f"{name} had moved by {shift:.1f} mm, and was aligned."


def fill_uncovered(channel: np.ndarray, first: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Where a further contrast is zero in `mask`, its mean among pixels alike in the `first`.

    So beyond what it covers, it shows what the first does, and adds no findings of its own.
    """
    missing = mask & (channel == 0)
    if not 0 < np.count_nonzero(missing) < np.count_nonzero(mask):
        return channel
    points = sample_points(mask & ~missing)
    parts = np.array_split(np.argsort(first[points]), min(64, len(points[0])))
    levels, usual = (
        [values[part].mean() for part in parts] for values in (first[points], channel[points])
    )
    channel = channel.copy()
    channel[missing] = np.interp(first[missing], levels, usual)
    return channel


def mend_slices(volume: np.ndarray, spacing: tuple[float, ...]) -> list[str]:
    """Fill in blank slices, and even out brightness that jumps from one slice to the next."""
    said = []
    for axis, step in enumerate(spacing):
        if 2 * step < max(spacing):  # slices are no thinner than their pixels
            continue
        slices = np.moveaxis(volume, axis, 0)
        rows, columns = (spread(n, 32) for n in slices.shape[1:])
        for repair in _fill_blanks, _even_gains:
            samples = slices[:, rows[:, np.newaxis], columns].reshape(len(slices), -1)
            said.append(repair(slices, samples, samples > samples.mean(), step))
    return [each for each in said if each]


def _fill_blanks(slices: np.ndarray, samples: np.ndarray, tissue: np.ndarray, step: float) -> str:
    """By linear interpolation, where the same tissue lies on both sides of a narrow gap."""
    kept, count = np.flatnonzero(np.ptp(samples, axis=1)), 0
    for before, after in zip(kept[:-1][np.diff(kept) > 1], kept[1:][np.diff(kept) > 1]):
        through = np.count_nonzero(tissue[before] & tissue[after]) / tissue.sum(axis=1).max()
        if through > _MUCH and (after - before - 1) * step <= _WIDEST_GAP:
            slices[before : after + 1] = np.linspace(
                slices[before], slices[after], after - before + 1
            )
            count += after - before - 1
    return f"Blank slices ({count}) were filled in from their neighbours." if count else ""


def _even_gains(slices: np.ndarray, samples: np.ndarray, tissue: np.ndarray, step: float) -> str:
    """A jump in gain moves most pixels of a slice one way, which anatomy does not."""
    paired = tissue[1:] & tissue[:-1] & (samples[1:] > 0) & (samples[:-1] > 0)
    counts, quartiles = paired.sum(axis=1), np.zeros((len(paired), 3))
    for k in np.flatnonzero(counts > _MUCH**2 * counts.max(initial=0)):
        ratios = np.sort(np.log(samples[k + 1, paired[k]] / samples[k, paired[k]]))
        quartiles[k] = ratios[np.arange(1, 4) * len(ratios) // 4]
    low, jumps, high = quartiles.T
    is_even = np.minimum(low * jumps, high * jumps) > jumps**2 / 3
    if not (is_even & (abs(jumps) > _LEAST_JUMP) & (counts > (1 - _MUCH) * counts.max())).any():
        return ""
    profile = np.append(0, np.cumsum(jumps))
    trend = ndimage.gaussian_filter1d(ndimage.median_filter(profile, 9, mode="nearest"), 1)
    slices *= np.exp(trend - profile).astype(np.float32)[:, np.newaxis, np.newaxis]
    return "The brightness jumped between slices, and was evened out."
