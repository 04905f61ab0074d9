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

    # Bending: the cell, window and rounds of each level.
    bending: tuple[tuple[float, float, int], ...] = ((4.0, 6.0, 8), (2.0, 4.0, 6))
    fluid_shares: tuple[float, float] = (0.1, 0.8)  # that steer, on the way from tissue to fluid
    fluid_shares_beyond_lesions: tuple[float, float] = (0.6, 1.0)  # where lesions lie on that way
    stiffness: float = 0.02

    # Intensity.
    shading: float = 1 / 24  # of the tissue's extent: anything broader is a bias field
    shading_rounds: tuple[float, ...] = (8, 4, 2, 2, *[1] * 8)  # widths, in units of that
    shading_edge: float = 0.35  # the share of its height that a lesion loses across its edge
    shading_cells: int = 7  # across the smallest steep patch; a cell is a quarter of the width
    shading_outlier: float = 3.5
    gamma_sizes: tuple[float, float] = (2.0, 8.0)
    false_gamma: float = 0.025  # a smaller difference in contrast, over its sum, is left alone
    darkest: float = 0.1  # of tissue: below this, noise outweighs the signal
    least_noise: float = 0.02  # of the tissue's range, so that copies do not differ by rounding
    sparse: float = 5.0  # objects stand this much further above the median than ground lies below

    # The difference, and what is expected of it without change.
    denoising: float = 1.0
    white_in_t1: float = 80.0  # the percentile of a brain's values
    grain: float = 1.5
    surroundings: float = 4.0
    noise_width: float = 0.7  # of the shading's
    flow: float = 3.0  # how much more readily fluid comes and goes than it blurs into tissue
    heavy_tails: float = 1.3  # errors at anatomy are far from Gaussian
    interpolation: float = 0.15  # linear interpolation errs by an eighth of the second difference
    slippage: float = 0.2  # of a pixel

    # What a difference counts for.
    at_edge: float = 0.5  # of the mask, rising to 1 over `rim`
    rim: float = 8.0
    at_surface: float = 0.75  # of the atlas, rising to 1 at `deep`
    deep: float = 20.0
    outside_white: float = 0.65
    lean: float = 0.3  # the head start of "bright", in contrasts whose lesions are
    against_lean: float = 0.6  # a dark change in those
    abnormal: float = 1.5  # spreads of normal tissue
    abnormality: float = 0.27  # is lost for each spread short of that

    # Detection.
    threshold: float = 1.65
    core: float = 1.9  # a speck needs a pixel this many times as clear within `core_reach`
    core_reach: float = 4.0
    speck: float = 4.0  # a wider change needs less
    faint: float = 1.5  # the score from which a pixel adds to that width
    afresh: float = 0.6  # and the share of its abnormality that the change must account for

    # Outlines.
    outline: float = 0.31  # a change ends where it has fallen to this share of its height
    outline_reach: float = 2.5
    typical_change: float = 90.0  # a percentile of all the pair's changes
    typical_outline: float = 0.42  # fainter changes end at this share of that
    tightest_outline: float = 0.75  # or at most at this share of their own height

    # Energy.
    most_evidence: float = 2.0  # so that a few extreme pixels cannot outweigh the smoothness
    smoothness: float = 0.25
    edge_contrast: float = 2.0
    edge_floor: float = 0.3
    stroke_reach: float = 6.0
    histogram_weight: float = 0.25
    tile: float = 16.0
    few: float = 0.05  # of a tile: fewer pixels than this are too few to compare


PARAMETERS = Parameters()
