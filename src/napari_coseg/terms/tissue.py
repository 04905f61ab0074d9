"""The automatic mask: which pixels of an image are worth comparing."""

from __future__ import annotations

import numpy as np


def tissue_mask(
    values: np.ndarray, spacing: tuple[float, ...], unit: str, finite: np.ndarray | None = None
) -> np.ndarray:
    """The pixels of `values`, shaped `(channels, *shape)`, that hold tissue."""
    mask = np.zeros(values.shape[1:], bool)
    for channel in values:
        faces = np.concatenate(
            [channel.take([0, -1], axis).ravel() for axis in range(channel.ndim)]
        )
        level = np.median(faces[::7])
        mask |= channel != level if np.mean(faces == level) > 0.5 else True
    return mask if finite is None else mask & finite
