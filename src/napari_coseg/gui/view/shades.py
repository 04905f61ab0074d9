"""Grey values for the eye: a scan's contrast, and the other visit made to look like it."""

from __future__ import annotations

import numpy as np

from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.intensity import fit_shading, match_intensity
from napari_coseg.image.sampling import sample, sample_points


def _sample(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    picked = sample(values, mask).astype(np.float32)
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
    points = sample_points(result.masks[side] & ~result.findings[side], 20_000)
    if not points[0].size or not (spread := own[points].std()):
        return other, np.zeros_like(other)
    other = match_intensity(other[points], own[points])(other)
    other += fit_shading((own - other)[points], np.array(points), scan.shape, degree=4).on_grid()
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
