"""The constants of `differences` for everything but heads. Lengths are in `Resized.unit`s."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    most_pixels: tuple[int, int] = (150_000, 600_000)  # of a picture and a volume, as described
    match_margin: float = 0.1  # by which another exposure or size must fit better to be believed
    notable_ratio: float = 1.25  # of gains, or of sides
    black: float = 0.05  # of the way from the darkest value to the median
    widths: tuple[float, ...] = (2.0, 4.0)  # of the Gaussian derivatives

    codes: int = 2048
    least_spread: float = 0.02  # of the widest feature's, so that mere noise is not magnified
    linear: float = 3.0  # spreads, up to which a feature is not compressed
    background_weight: float = 1.0
    isolation: float = 1.2  # added to that of a code's neighbours
    blur: float = 3.0
    texture_limit: float = 0.095  # of the relative distance beyond the usual one
    other_kind: float = 0.5  # that usual distance, from which all of a picture is new
    halo: float = 0.3  # of a peak of novelty, below which its flanks do not count

    mass_limit: float = 0.034  # of contrast × √(radius / the picture's side)
    mass_shore: float = 0.7  # of the best salience, down to which a wider region is the same mass
    mass_margin: float = 1.15  # times the contrast of normal regions as wide

    token_limit: float = 0.035  # of the cosine distance beyond the usual one
    token_limit_rise: float = 0.135  # with the usual one
    texture_share: float = 0.3  # of the novelty, beside tokens

    steepness: float = 4.0  # log odds for each unit of novelty
    push: float = 0.5  # see `excess_energy`
    saturation: float = 0.2
    smoothness: float = 5.0
    edge_floor: float = 0.2


P = Parameters()
