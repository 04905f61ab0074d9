"""The constants of the `object` task. Lengths are in pixels of the finest axis."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Learning the look
    examples: int = 400  # pixels of each label
    ridge: float = 0.06
    ridge_per_scale: float = 1.5  # strokes show few independent examples of the wider scales
    ridge_on_tints: float = 6.0
    ridge_on_bends: float = 3.0
    bent_scales: int = 3
    small_stroke: int = 25  # pixels
    full_background: int = 50  # painted pixels, short of which some background is assumed
    full_cover: float = 0.5  # of an image, painted, for the painted area to be the object's
    token_ridge: float = 1.0
    token_thickness: float = 0.4  # in patches: tokens get half their say in an object this thick
    blur: float = 0.05  # of the score, in thicknesses

    # Carrying it to another image
    alike: float = 0.2  # backgrounds this close, in spreads, were taken under the same conditions
    other_units: float = 100.0  # a ratio of spreads at which images cannot be alike
    most_stretch: float = 4.0  # of the score
    blank: float = 1.6  # the strongest structure, in units of what white noise gives
    fair_share: float = 0.25  # of the example's strokes, for an image's own to be trusted

    # One large object, or many or thin ones
    single_blobs: tuple[float, float] = (4.0, 2.0)  # at most; and if they have one tone
    single_sides: tuple[float, float] = (20.0, 60.0)  # in thicknesses; and with a long stroke
    long_stroke: float = 0.25  # of the image's side
    single_colours: int = 64
    single_overlap: float = 0.25  # of the two kinds of stroke's histograms, at most

    # Objects of one tone on a plain background
    plain: tuple[float, float] = (0.55, 0.7)  # the background's range over the objects' contrast
    tone_error: float = 0.05  # the further share of the strokes that it may get wrong
    tone_ridge: float = 0.5
    halfway: float = 0.45
    faint: float = 0.55  # of the usual contrast
    own_reach: float = 3.0  # from an outline to the object's full level
    tone_reach: float = 0.5  # in thicknesses
    tone_prior: float = 0.02  # the weight of the whole image's levels in the local ones
    tone_rounds: int = 3
    tone_steepness: float = 10.0
    tone_dimming: float = 3.0  # the most that it may fade under the same conditions

    # The energy
    most_evidence: float = 4.0
    edge_weight: float = 0.1  # for each pixel of thickness
    edge_floor: float = 0.1
    cells_across: float = 1.5  # the fewest in a thickness
    fewest_cells: tuple[int, int] = (10_000, 25_000)  # and for a sharp outline
    sharp_pixels: int = 350_000  # up to which a sharp outline needs no cells
    band: float = 0.7  # cells: the blur within which an outline may move on the next finer ones
    stroke_evidence: float = 50.0  # of a painted pixel in a cell of several
    codes: tuple[int, int] = (64, 512)  # of score and brightness; of colours
    # lambda_b = this / (the bin's pixels + a few), which bounds any pixel's price at any size.
    histogram_weight: float = 0.25
    few_pixels: int = 5
    coded_cells: int = 8_000
    plotted_pixels: int = 100_000

    # Without object strokes
    one_axis: float = 0.9  # of the colours' variance, for an image to have two tones
    fewest_blobs: float = 6.0  # in the two images together

    # Tiles, in 2D and 3D
    tile_sides: tuple[int, int] = (1024, 128)
    tile_margins: tuple[int, int] = (128, 32)  # about the reach of the widest feature
    tile_steps: tuple[int, int] = (32, 8)  # the cell of the coarsest grid
    tiles_at_once: int = 2
    whole_sample: int = 3_000_000  # pixels, up to which an image is its own sample
    sample_sides: tuple[int, int] = (384, 64)
    sample_counts: tuple[int, int] = (10, 5)  # along each axis
    most_samples: int = 16


P = Parameters()
