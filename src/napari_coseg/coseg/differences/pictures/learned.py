"""How unlike every normal patch each patch of a picture is, by its DINOv2 token."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P

_CHUNK = 200  # patches between checks for cancellation


def unit_tokens(grid: np.ndarray) -> np.ndarray:
    """Of length one, and averaged with their neighbours in the slice, which steadies them."""
    widths = (*[0] * (grid.ndim - 3), P.token_blur, P.token_blur, 0)
    tokens = ndimage.gaussian_filter(grid.astype(np.float32), widths)
    return tokens / np.maximum(np.linalg.norm(tokens, axis=-1, keepdims=True), 1e-12)


def token_novelty(
    tokens: np.ndarray, inside: np.ndarray, normal: Sequence[np.ndarray], progress: Progress
) -> np.ndarray:
    """The cosine distance to the nearest of the `normal` `(n, width)`, beyond the usual one.

    What is usual comes from the patches `inside` the mask: another scanner raises all distances.
    """
    bank = np.concatenate(normal)
    if len(bank) > P.most_tokens:
        bank = bank[np.random.default_rng(0).choice(len(bank), P.most_tokens, replace=False)]
    flat, parts = tokens.reshape(-1, tokens.shape[-1]), []
    for start in range(0, len(flat), _CHUNK):
        progress.check()
        parts.append(1 - (flat[start : start + _CHUNK] @ bank.T).max(axis=1))
    distances = np.concatenate(parts).reshape(tokens.shape[:-1])
    usual = np.median(distances[inside])
    return (distances - usual) / (P.token_limit + P.token_limit_rise * usual)
