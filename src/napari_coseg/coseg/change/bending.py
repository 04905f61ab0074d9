"""The gentle deformation between two scans of a brain: atrophy, swelling, another scanner.

Only the borders of fluid steer it. A lesion that grew would otherwise be bent back to size.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import bias
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.resampling import resample
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing


def bending(
    own: np.ndarray,
    other: np.ndarray,
    brain: np.ndarray,
    atlas: AtlasFit,
    spacing: Spacing,
    contrast: str | None,
    progress: Progress,
) -> np.ndarray:
    """Where each pixel of `own` lies in `other`, as shifts in pixels, `(ndim, *shape)`.

    The two are on one grid, and rigidly aligned.
    """
    fine = Lattice(own.shape, spacing, P.bending[-1][0])
    inside = fine.shrink(brain)
    tissue = inside > 0.5 * inside.max()
    scaled = bias.on_one_scale(own, other, brain, contrast)
    first, second = scaled if contrast == "ct" else bias.in_one_gamma(*scaled, brain, spacing)
    matched = bias.without_shading(
        fine.shrink(first), fine.shrink(second), tissue, fine.spacing, progress
    )
    shares = _fluid_shares(matched, tissue, fine, contrast in ("t2", "adc"))
    low, high = P.fluid_shares if contrast in ("flair", "dwi") else P.fluid_shares_beyond_lesions
    images = [np.clip(each, low, high) - low for each in shares]
    # What looks like fluid deep in the white matter is a lesion.
    fluid = atlas.on(fine.matrix).sample("fluid", fine.shape)
    trust = (inside > 0.99) * np.clip(fine.blur(fluid, 5.0) / 0.02, 0, 1)
    shifts = np.zeros((own.ndim, *fine.shape), np.float32)
    for cell, window, rounds in P.bending:
        level = Lattice(fine.shape, fine.spacing, cell)
        fixed, moving, weights = (level.shrink(each) for each in (*images, trust))
        start = np.stack([level.shrink(each) for each in shifts])
        found = _demons(fixed, moving, weights, start, level, window, rounds, progress)
        shifts = np.stack([level.expand(each) for each in found])
    return np.stack([fine.expand(each / step) for each, step in zip(shifts, spacing)])


def _fluid_shares(
    images: tuple[np.ndarray, np.ndarray], tissue: np.ndarray, lattice: Lattice, is_bright: bool
) -> list[np.ndarray]:
    """Each pixel's share of fluid in two images that have the same shading."""
    mean, level = (images[0] + images[1]) / 2, np.ones_like(images[0])
    for _ in range(3):
        weights = tissue * (np.abs(mean / level - 1) < 0.3)
        level += bias.local_mean((mean - level) * weights, weights, lattice.spacing, 12.0)
    sign = 1 if is_bright else -1
    fluid = max(float(np.percentile(sign * (mean / level - 1)[tissue], 99)), 1e-6)
    return [sign * (each / level - 1) / fluid for each in images]


def _demons(
    fixed: np.ndarray,
    moving: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    lattice: Lattice,
    window: float,
    rounds: int,
    progress: Progress,
) -> np.ndarray:
    """Gauss-Newton steps on the squared difference in a Gaussian window. `shifts` are lengths."""
    steps = np.reshape(lattice.spacing, (-1, *[1] * fixed.ndim)).astype(np.float32)
    same = np.eye(fixed.ndim + 1)
    for _ in range(rounds):
        moved = resample(moving, same, fixed.shape, 0.0, progress, shifts / steps)
        gap = weights * (fixed - moved)
        slopes = np.gradient((fixed + moved) / 2, *lattice.spacing)
        steepness = weights * sum(each**2 for each in slopes) + 0.05 * gap**2
        firmness = lattice.blur(steepness, window) + P.stiffness**2 / 4
        for shift, slope in zip(shifts, slopes):
            shift += 1.5 * lattice.blur(gap * slope, window) / firmness
    return shifts
