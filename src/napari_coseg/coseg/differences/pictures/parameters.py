"""The constants of `differences` for pictures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    most_pixels: tuple[int, int] = (300_000, 1_500_000)  # of a picture and a stack, as described
    cells: int = 12_000
    narrowest_cell: float = 2.0  # pixels

    # Matching a picture to the control
    trial_cells: int = 600
    trial_pixels: int = 40_000
    clearly_better: float = 0.1  # in log distance, for a change of exposure or size to be believed
    other_size: float = 1.25  # a ratio of sides beyond which the pixel size is in doubt
    notable_gain: float = 1.25

    crop_correlation: float = 0.97
    crop_error: float = 0.3  # of the crop's standard deviation

    # Texture
    tint_weight: float = 0.5
    least_spread: float = 0.01  # of the control's range
    neighbours: int = 12  # of a normal cell, for how isolated it is
    isolation_floor: float = 0.5
    texture_blur: float = 1.0  # cells
    texture_limit: float = 0.35  # of the relative distance beyond the usual one
    rim: float = 1.5  # in those blurs
    most_usual: float = 0.6  # so that a picture can be unusual throughout

    # Plain masses
    mass_radii: tuple[int, ...] = (1, 2, 3, 5, 8)  # cells
    least_mass: float = 0.25  # of depth, in the mean departure from the usual brightness
    mass_margin: float = 1.3  # times the deepest normal hollow, on top of that
    mass_shore: float = 0.25  # of its depth, where a mass ends
    like_mass: float = 0.15  # of its depth, within which a brightness is the same as its own
    background_share: float = 0.35  # of a normal picture, for that brightness to be background
    mass_roughness: float = 1.25  # times the picture's usual one

    # Tokens
    headroom: float = 1.2  # above the control's white
    token_blur: float = 0.7  # patches
    token_limit: float = 0.07  # of the cosine distance beyond the usual one
    token_limit_rise: float = 0.2  # with the usual one
    most_tokens: int = 40_000  # in the bank of normal ones
    texture_share: float = 0.22
    token_share: float = 0.815

    # The energy on cells
    steepness: float = 4.0
    doubtful: float = 1.0  # log odds, from which a cell counts in the histogram
    least_excess: float = 0.7  # in compressed spreads, for a cell to be brighter or darker
    reluctance: float = 0.3
    histogram_weight: float = 0.5
    tolerance: float = 1.0  # a bin that normal pictures have weighs less, by this
    codes: int = 256
    edge_weight: float = 1.15
    edge_floor: float = 0.2

    # The outline on pixels
    surroundings: float = 6.0  # cells
    least_nearness: float = 0.02
    pixel_blur: float = 0.7
    colours: int = 48
    least_share: float = 1e-3
    most_colour: float = 3.0  # log odds
    distinct_colour: float = 25.0  # times as common in the detections as around them
    distinct_share: float = 0.12  # of a detection, for the rest of it to be a halo
    most_context: float = 1.0
    halo: float = 1.1
    pixel_edge_weight: float = 0.6  # for each pixel of a cell's width


P = Parameters()
