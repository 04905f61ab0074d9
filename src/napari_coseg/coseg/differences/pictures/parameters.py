"""The constants of `differences` for pictures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    most_pixels: tuple[int, int] = (300_000, 1_500_000)  # of a picture and a stack, as described
    cells: int = 12_000
    match_margin: float = 0.1  # by which another exposure or size must fit better to be believed
    notable_ratio: float = 1.25  # of gains, or of sides

    neighbours: int = 12  # of a normal cell, for how isolated it is
    texture_limit: float = 0.35  # of the relative distance beyond the usual one
    most_usual: float = 0.6  # so that a picture can be unusual throughout

    mass_radii: tuple[int, ...] = (1, 2, 3, 5, 8)  # cells
    least_mass: float = 0.25  # of depth, in mean absolute deviations of brightness
    mass_margin: float = 1.3  # times the deepest normal basin, on top of that
    mass_shore: float = 0.25  # of its depth, where a mass ends
    background_share: float = 0.35  # of a normal picture, for a brightness to be background

    token_limit: float = 0.065  # of the cosine distance beyond the usual one
    token_limit_rise: float = 0.2  # with the usual one
    most_tokens: int = 40_000  # in the bank of normal ones
    texture_share: float = 0.2  # of the novelty, beside tokens

    steepness: float = 4.0
    reluctance: float = 0.3
    codes: int = 256
    surroundings: float = 6.0  # cells
    colours: int = 48


P = Parameters()
