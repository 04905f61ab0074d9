"""Grey values for the eye: a scan's contrast, and the other visit made to look like it."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.result import CosegResult

_SAMPLES = 200_000
_SHADING_ACROSS = 6  # differences wider than this fraction of the image are shading


def _sample(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    step = max(int((values.size / _SAMPLES) ** (1 / values.ndim)), 1)
    thinned = (slice(None, None, step),) * values.ndim
    picked = values[thinned][mask[thinned]].astype(np.float32)
    return picked[np.isfinite(picked)]


def tissue_window(result: CosegResult, side: int) -> tuple[float, float] | None:
    """Contrast limits from the analysed pixels, with room for the findings above them."""
    scan = result.scans[side]
    values = scan.channels[0]
    tissue, found = _sample(values, result.masks[side]), _sample(values, result.findings[side])
    if scan.rgb or not tissue.size:
        return None
    low, high = np.percentile(tissue, (0.2, 99.5))
    high = max(high + 0.2 * (high - low), np.percentile(found, 98) if found.size else high)
    return (float(low), float(high)) if low < high else None


def matched_visit(result: CosegResult, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The other visit with this one's brightness and shading, and the later less the earlier.

    Colours stay as they are. The difference is in units of the tissue's spread, and 0 outside
    the analysed part.
    """
    assert result.aligned is not None
    scan = result.scans[side]
    aligned = result.aligned[side].reshape(-1, *scan.shape)
    own, other = (
        np.nan_to_num(channels[: 3 if scan.rgb else 1].mean(axis=0, dtype=np.float32))
        for channels in (scan.channels, aligned)
    )
    same = result.masks[side] & ~result.findings[side]
    wanted, held = _sample(own, same), _sample(other, same)
    if not wanted.size or not (spread := wanted.std()):
        return other, np.zeros_like(other)
    other = (other - held.mean()) * (spread / (held.std() or 1)) + wanted.mean()
    extent = max(np.multiply(scan.shape, scan.spacing))
    size = np.maximum(extent / _SHADING_ACROSS / np.array(scan.spacing), 1).astype(int)
    # Clipped, so that a real change does not pass for shading.
    gap = ndimage.uniform_filter((own - other).clip(-spread, spread) * same, size)
    other += gap / np.maximum(ndimage.uniform_filter(same, size, np.float32), 0.05)
    difference = (own - other) * result.masks[side] * ((1 if side else -1) / spread)
    if scan.rgb and len(aligned) == 3:
        other = np.moveaxis(aligned, 0, -1).astype(scan.data.dtype)
    return other, difference


def heat_map(result: CosegResult, side: int) -> tuple[np.ndarray, tuple[float, float]]:
    """The score, and limits that leave most of what was not found dark."""
    assert result.score is not None
    score, findings = result.score[side].astype(np.float32, copy=False), result.findings[side]
    rest, found = _sample(score, result.masks[side] & ~findings), _sample(score, findings)
    low = float(np.percentile(rest, 90)) if rest.size else 0.0
    high = max(float(np.median(found)) if found.size else 0.0, -low)
    return score, (low, high if high > low else low + 1)
