"""Telling an MRI of a head from other images, and finding the brain in it."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

# Lengths are millimetres of an adult head, and are scaled to the head at hand.
_HEAD_LENGTH = 165.0
_SKULL_DEPTH = 25.0  # skin to inner table, at most, along a slanting line
_SCALP_DEPTH = 7.0  # no brain lies nearer to the skin
_BRIDGES = (2.5, 3.5, 4.5, 6.0)  # half-widths of the nerves, veins and marrow to be cut
_BAY = 12.0  # sulci and dark lesions at the surface are narrower than twice this
_CELL = 2.25
_WALL = 0.5  # the share of a brain's margin that is the vault of the skull, at least

# Intensities are shares of the typical tissue's.
_AIR, _CORTEX, _BONE, _FAT = 0.25, 0.35, 0.55, 1.5


def skull_share(image: np.ndarray, spacing: Spacing) -> tuple[float, float]:
    """The share of lines into the object that cross scalp, then a dark skull; and its scale.

    The scale is the object's size over an adult head's. Only a few hundred lines are read.
    """
    level = _tissue_level(shapes.sample(image))
    lines = [shapes.lines(image, axis) / level for axis in range(image.ndim)]
    chords = [
        _chords(ndimage.median_filter(line, (1, 3)) > _AIR) * step
        for line, step in zip(lines, spacing)
    ]
    lengths = [float(np.percentile(chord, 98)) for chord in chords]
    # In a volume the longest extent may include the neck, and the shortest be that of a slab.
    scale = sorted(lengths)[1] / _HEAD_LENGTH
    crossings: list[bool] = []
    inwards, tried = [], 0
    for line, chord, length, step in zip(lines, chords, lengths, spacing):
        if step < 0.2 * _SKULL_DEPTH * scale:  # thicker slices blur the skull away
            through = line[chord > 0.6 * length]
            both_ways = np.concatenate([through, through[:, ::-1]])
            tried += len(both_ways)
            inwards.append(both_ways[both_ways[:, 0] < _AIR])
            crossings.extend(_crosses_skull(inwards[-1], round(_SKULL_DEPTH * scale / step)))
    if len(crossings) < max(10, 0.6 * tried):  # a head has air around it
        return 0.0, scale
    # Sulci look like a skull, so more is asked where tissue borders on padding, without any air.
    stripped = np.mean(np.concatenate([_starts_abruptly(each) for each in inwards])) > 0.3
    doubt = 0.0 if not stripped else 0.15 if image.ndim == 3 else 0.3
    return float(np.mean(crossings)) - doubt, scale


def brain_mask(
    image: np.ndarray, spacing: Spacing, scale: float, progress: Progress
) -> np.ndarray | None:
    """What lies inside the dark skull, or None if nothing there could be a brain."""
    air = _AIR * _tissue_level(shapes.sample(image))
    box = shapes.bounding_box(image > 2 * air, margin=round(10 * scale / min(spacing)))
    grid = Lattice(image[box].shape, spacing, _CELL * scale)
    steps = tuple(step / scale for step in grid.spacing)
    coarse = grid.shrink(image[box])
    head = shapes.main_parts(shapes.filled_in_planes(shapes.closed(coarse > air, steps, 6.0)))
    if np.mean(head[coarse > air]) < 0.9:  # many objects, such as cells
        return None
    progress.check()
    below_skin = shapes.depth(head, steps, _SKULL_DEPTH)
    level = _brain_level(coarse, below_skin, steps)
    progress.check()
    # Thresholding before shrinking keeps a skull that is thinner than a cell.
    soft = grid.shrink(image[box] > _BONE * grid.expand(level)) > 0.7499
    fat = (coarse > _FAT * level) & (below_skin < 2 * _SCALP_DEPTH)
    body = _cut_loose(soft & head, fat, below_skin, steps, progress)
    if body is None or not _lies_in_a_skull(body, soft, below_skin, steps):
        return None
    # In T1 the cortex is nearly as dark as what had to count as skull.
    cortex = (coarse > _CORTEX * level) & ~fat & (below_skin > _SCALP_DEPTH)
    body |= cortex & shapes.grown(body, steps, 3.5)
    brain = shapes.filled_in_planes(shapes.closed(body, steps, _BAY))
    mask = np.zeros(image.shape, bool)
    mask[box] = grid.expand_mask(brain)
    return mask


def _tissue_level(image: np.ndarray) -> float:
    bright = image[image > image.mean(dtype=np.float64)]
    return float(np.median(bright)) if bright.size and bright.min() > 0 else np.inf


def _chords(inside: np.ndarray) -> np.ndarray:
    """Pixels from each line's first True to its last."""
    outside = inside.argmax(axis=1) + inside[:, ::-1].argmax(axis=1)
    return np.where(inside.any(axis=1), inside.shape[1] - outside, 0)


def _crosses_skull(lines: np.ndarray, reach: int) -> np.ndarray:
    skin = (lines > _AIR).argmax(axis=1)
    along = np.minimum(skin[:, None] + np.arange(reach + 1), lines.shape[1] - 1)
    outer = np.take_along_axis(lines, along, axis=1)
    scalp = np.minimum(np.maximum.accumulate(outer, axis=1), 1.0)
    return np.any(outer < 0.5 * scalp, axis=1)


def _starts_abruptly(lines: np.ndarray) -> np.ndarray:
    first = (lines != lines[:, :1]).argmax(axis=1)
    return lines[np.arange(len(lines)), first] > 0.6 * _AIR


def _brain_level(image: np.ndarray, below_skin: np.ndarray, steps: Spacing) -> np.ndarray:
    """The brain's intensity around each pixel, which follows the coil's shading."""
    deep = below_skin >= min(_SKULL_DEPTH, 0.5 * below_skin.max())
    level = np.median(image[deep])
    typical = (deep & (image > 0.6 * level) & (image < 1.5 * level)).astype(np.float32)
    sigma = [25.0 / step for step in steps]
    total, weight = (
        ndimage.gaussian_filter(x, sigma, truncate=3) for x in (image * typical, typical)
    )
    return (total + 0.01 * level) / (weight + 0.01)


def _cut_loose(
    soft: np.ndarray, fat: np.ndarray, below_skin: np.ndarray, steps: Spacing, progress: Progress
) -> np.ndarray | None:
    """The main body of `soft`, cut at the thinnest bridges that part it from the scalp."""
    steps = tuple(min(step, 4.0) for step in steps)  # or thick slices would never be cut apart
    thickness = shapes.depth(soft & ~fat, steps, max(_BRIDGES))
    scalp = (below_skin > 0) & (below_skin < _SCALP_DEPTH)
    bodies, leaks = [], []
    for radius in _BRIDGES:
        progress.check()
        core = _deep_parts(thickness > radius, below_skin)
        if not core.any():
            break
        bodies.append(soft & shapes.grown(core, steps, radius + 3.0))
        leaks.append(np.sum(bodies[-1] & scalp) / (scalp.sum() or 1))
    if not bodies or min(leaks[:2]) > 0.25:  # the body is the whole object: there is no skull
        return None
    # Where the field of view cuts through the brain, some contact stays at any radius.
    loose = [body for body, leak in zip(bodies, leaks) if leak < 1.5 * min(leaks) + 0.01]
    # An eye or a muscle falls away at some radius, after which a whole brain keeps its size.
    for body, following in itertools.pairwise(loose if soft.ndim == 3 else ()):
        if following.sum() > 0.96 * body.sum():
            return body
    return loose[0]


def _lies_in_a_skull(
    brain: np.ndarray, soft: np.ndarray, below_skin: np.ndarray, steps: Spacing
) -> bool:
    """Whether `brain` is large, and much of its margin is dark and close under the skin."""
    brain = shapes.filled_in_planes(shapes.closed(brain, steps, _BAY))
    margin = shapes.grown(brain, steps, 5.0) & ~brain
    skull = margin & ~soft & (below_skin > _SCALP_DEPTH / 2) & np.isfinite(below_skin)
    return bool(
        brain.sum() > 0.15 * np.count_nonzero(below_skin) and skull.sum() > _WALL * margin.sum()
    )


def _deep_parts(mask: np.ndarray, below_skin: np.ndarray) -> np.ndarray:
    """In a slice the lobes are separate parts; in a volume, any other part is muscle or eye."""
    if mask.ndim == 3:
        return shapes.main_parts(mask, 0.3)
    labels, count = ndimage.label(mask)
    deepest = ndimage.maximum(below_skin, labels, np.arange(count + 1))
    return mask & (deepest > min(0.8 * _SKULL_DEPTH, 0.5 * below_skin.max()))[labels]
