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
    sparse: float = 5.0  # objects stand this much further above the median than ground lies below

    # The subtraction image, and what is expected of it without change.
    denoising: float = 1.0
    grain: float = 1.5  # the cut-off of its high-pass filter
    surroundings: float = 4.0
    heavy_tails: float = 1.6  # errors at anatomy are far from Gaussian
    most_mismatch: float = 0.4  # of the contrast there

    # Detection.
    outside_white: float = 0.65  # what a change counts for there
    without_atlas: float = 0.8  # and anywhere in other images
    abnormality: float = 0.27  # is gained for each spread of normal tissue that a lesion departs by
    lean: float = 0.3  # the head start of a contrast's usual kind of lesion
    against_lean: float = 0.5  # what a dark change counts for where lesions are bright
    threshold: float = 1.62
    core: float = 1.7  # a speck needs a pixel this many times as clear
    speck: float = 4.0  # a wider change needs less
    faint: float = 1.5  # the score from which a pixel adds to that width
    afresh: float = 0.6  # the share of a pixel's abnormality that the change must account for

    # Outlines.
    outline: float = 0.31  # a change ends where it has fallen to this share of its height
    outline_reach: float = 2.5
    halo: float = 0.42  # a faint change ends at this share of the pair's strong ones
    tightest_outline: float = 0.75  # or at most at this share of its own height

    # Energy.
    most_evidence: float = 2.0  # so that a few extreme pixels cannot outweigh the smoothness
    smoothness: float = 0.25
    edge_contrast: float = 2.0
    edge_floor: float = 0.3
    stroke_reach: float = 6.0


PARAMETERS = Parameters()
