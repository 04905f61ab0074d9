"""Every constant of the `change` task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """Lengths are in units of the finest detail that counts: 1 mm in a brain, else a pixel.

    Scores are in standard deviations of the difference between unchanged tissue.
    """

    # Mix-ups, by the correlation of the aligned visits' detail.
    unlike_tissue: float = 0.45
    opposite_tissue: float = 0.3
    doubtful_tissue: float = 0.65
    like_shape: float = 0.7

    # Masks.
    loose_mask: float = 1.1  # of the brain's size
    context: int = 64  # pixels around a small mask that show what is normal

    # Intensity.
    shading_degree: int = 5  # of the bias field's polynomial
    shading_samples: int = 10_000
    gamma_sizes: tuple[float, float] = (2.0, 8.0)
    false_gamma: float = 0.025  # a smaller difference in contrast, over its sum, is left alone
    darkest: float = 0.1  # of tissue: below this, noise outweighs the signal
    least_noise: float = 0.02  # of the tissue's range, so that copies do not differ by rounding
    least_clipped: int = 50  # pixels at the very highest value
    sparse: float = 5.0  # objects stand this much further above the median than ground lies below

    # The subtraction image, and what is expected of it without change.
    denoising: float = 1.0
    grain: float = 1.5  # the cut-off of its high-pass filter
    surroundings: float = 4.0
    noise_width: float = 6.0  # over which noise is measured
    most_grain: float = 4.0  # times the usual, so that a lesion's edge does not pass for noise
    heavy_tails: float = 1.6  # errors at anatomy are far from Gaussian
    most_mismatch: float = 0.4  # of the contrast there

    # Features.
    lean: float = 0.3  # the head start of a contrast's usual kind of lesion
    fluid_part: float = 0.2  # of the way to fluid, from which a pixel votes apart from the rest
    atrophy: float = 0.2  # the deviation that it adds beside fluid, as a share of its contrast
    atrophy_reaches: tuple[float, float] = (2.0, 5.0)  # and where lesions are unlike fluid
    surest: float = 12.0  # a higher z-score says no more
    outline_reach: float = 4.0  # within which an outline is measured against the highest change
    detection_reach: float = 3.0  # within which a clear pixel speaks for the others

    # Energy. A missed change costs more than a false one, which a reader rejects at a glance.
    detection_odds: float = 0.3
    outline_odds: float = 0.22
    smallest: float = 15.0  # mm³ in a brain, unless `min_size` is given
    smoothness: float = 0.15
    stroke_reach: float = 6.0
    stroke_gain: float = 20.0  # by which a stroke multiplies the probability of a change


PARAMETERS = Parameters()
