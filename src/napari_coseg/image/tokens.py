"""What each patch of a picture shows, as DINOv2 describes it. Stacks go slice by slice."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from napari_coseg._base.cache import Cache
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.image.sampling import Box, sample
from napari_coseg.image.tokens_encoder import Encoder, cubic, load_encoder

_USUAL_SIDE = 37  # patches, as in the model's training
_NARROWEST, _WIDEST = 7.0, 42.0  # pixels in a patch's side
_WINDOW, _OVERLAP = 48, 4  # patches; attention costs the square of their number
_TAIL = 0.1  # percent of the values at each end that may be clipped

_recent = Cache(8)


def patch_size(shape: Sequence[int]) -> float:
    """The side in pixels of patches that show a picture or slice as the model is used to."""
    return float(np.clip(math.sqrt(math.prod(shape[-2:])) / _USUAL_SIDE, _NARROWEST, _WIDEST))


def grid_shape(shape: Sequence[int], size: float) -> tuple[int, ...]:
    """How many patches of about `size` pixels cover each axis."""
    return *shape[:-2], *(max(1, round(n / size)) for n in shape[-2:])


def display_limits(values: np.ndarray) -> np.ndarray:
    """Black and white for each of `(channels, *shape)`. Three keep their balance, as colours."""
    samples = sample(values)
    limits = np.percentile(samples, [_TAIL, 100 - _TAIL], axis=1)
    flat = limits[0] == limits[1]
    limits[:, flat] = samples[flat].min(axis=1), samples[flat].max(axis=1)
    if len(values) == 3:
        limits[0], limits[1] = limits[0].min(), limits[1].max()
    return limits


def token_grid(
    values: np.ndarray,
    size: float,
    folder: str,
    progress: Progress,
    limits: np.ndarray | None = None,
) -> np.ndarray:
    """The tokens of `(channels, *shape)`, as float16 `(*grid_shape, width)`.

    The latest few are remembered, so an example or a reference is encoded once for a whole batch.
    """
    limits = display_limits(values) if limits is None else limits

    def encode() -> np.ndarray:
        encoder = load_encoder(folder, progress)
        shape = *grid_shape(values.shape[1:], size), encoder.width
        require_memory(8 * math.prod(shape), "Describing the image by learned features")
        grid = np.empty(shape, np.float16)
        for box, tokens in token_windows(values, size, limits, encoder, progress):
            grid[box] = tokens
        return grid

    return _recent.get("tokens", (values, limits, size, folder), encode)


def token_windows(
    values: Any, size: float, limits: np.ndarray, encoder: Encoder, progress: Progress
) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Parts of the grid and their tokens. A lazy array is read one window at a time."""
    *slices, rows, columns = grid_shape(values.shape[1:], size)
    height, width = values.shape[-2:]
    parts = list(
        itertools.product(np.ndindex(*slices), _windows(rows, height), _windows(columns, width))
    )
    for done, (index, *windows) in enumerate(parts):
        progress.report(done / len(parts), "Describing the image by learned features")
        pixels, counts, inner, kept = zip(*windows)
        rgb = _as_rgb(np.asarray(values[:, *index, *pixels], np.float32), limits)
        target = counts[1] * encoder.patch, counts[0] * encoder.patch
        resized = [Image.fromarray(plane).resize(target, Image.Resampling.BICUBIC) for plane in rgb]
        yield (*index, *kept), encoder.encode(np.array(resized), progress)[inner]


def at_pixels(patches: np.ndarray, shape: Sequence[int], box: Box | None = None) -> np.ndarray:
    """One value for each patch, interpolated at the pixels of `shape` or of a `box` in it."""
    *slices, rows, columns = box or (slice(None),) * len(shape)
    down = cubic(patches.shape[-2], shape[-2])[rows]
    across = cubic(patches.shape[-1], shape[-1])[columns]
    chosen = patches[tuple(slices)]
    planes = [down @ (across @ plane.T).T for plane in chosen.reshape(-1, *chosen.shape[-2:])]
    return np.array(planes, np.float32).reshape(*chosen.shape[:-2], *planes[0].shape)


def _windows(count: int, pixels: int) -> Iterator[tuple[slice, int, slice, slice]]:
    """Each one's pixels and patches, and the part that is kept: within it, and in the grid."""
    number = 1 if count <= _WINDOW else math.ceil(count / (_WINDOW - 2 * _OVERLAP))
    for start, stop in itertools.pairwise(np.linspace(0, count, number + 1).round().astype(int)):
        low, high = max(start - _OVERLAP, 0), min(stop + _OVERLAP, count)
        seen = slice(round(low * pixels / count), round(high * pixels / count))
        yield seen, high - low, slice(start - low, stop - low), slice(start, stop)


def _as_rgb(planes: np.ndarray, limits: np.ndarray) -> list[np.ndarray]:
    """Three planes from 0 to 1. Fewer channels are repeated, and more are averaged in groups."""
    low, high = limits.astype(np.float32)[..., None, None]
    scaled = np.nan_to_num((planes - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    if len(scaled) < 3:
        return [scaled[0], scaled[-1], scaled.mean(axis=0)]
    return [group.mean(axis=0) for group in np.array_split(scaled, 3)]
