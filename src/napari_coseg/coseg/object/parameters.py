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
    plotted_pixels: int = 100_000

    # One large object: what the look adds
    copy_correlation: float = 0.98
    least_found: float = 0.01  # of what the look finds, short of which the colours have failed
    look_weight: float = 0.5  # beside the colours, in an image without strokes
    most_look: float = 2.0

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

    # One large object: the cells of its rough outline
    rough_cells: tuple[int, int] = (8_000, 64_000)
    fewest_rough_cells: int = 2_500  # small images have smaller cells, down to single pixels
    rough_cell_pixels: int = 16

    # Its rough outline
    rough_kernel_width: float = 0.02
    rough_texture: float = 0.6
    rough_edge_weight: float = 7.0
    rough_edge_floor: float = 0.05
    rough_rounds: int = 2
    rough_anchor: float = 0.6  # the first examples' lasting share of each model
    rough_own_object: float = 0.7  # of the object model, in an image with object strokes
    rough_other_background: float = 0.3  # of the background model
    # The weight of being nearer to one kind of stroke than to the other.
    rough_nearness: float = 2.0
    # Without object strokes: the weight of being hard to reach from the background.
    rough_enclosure: float = 1.0
    rough_expected: float = 0.7  # for an object that strokes on the other image say is there
    # Against colours that the other image's object does not have at all.
    rough_unshared: float = 1.5
    rough_unmatched: float = 0.01  # a colour this much rarer in the other image is not in it
    rough_full_stroke: int = 40  # cells
    rough_anywhere: float = 0.35  # what is common in an image is likely to be its background
    # Border cells are no background if the log odds that their colour is the object's pass these.
    rough_doubt_with_strokes: float = -1.0
    rough_doubt_without: float = 1.0

    # Its distance from the strokes
    path_far: float = 10.0  # where there is no way at all
    path_across: float = 0.27  # the cost of crossing a flat image

    # Its colours' densities
    density_entries: int = 512
    density_tail_width: float = 2.5
    density_tail_height: float = 0.02  # a wider second kernel reaches colours under other light
    least_density: float = 1e-4
    density_most_evidence: float = 2.5  # so that no colour alone overrules position and outline

    # Its terms on the pixels
    colour_brightness: float = 0.42  # shading changes brightness far more than hue
    colour_kernel_width: float = 0.02
    colour_edge_weight: float = 9.5  # for each pixel of a cell's width
    colour_edge_floor: float = 0.01  # of the weight, so that even sharp specks cost something
    colour_contrast: float = 0.7  # of the root mean square step
    colour_weight: float = 0.5
    colour_context: float = 0.25  # the weights of a pixel's own colour and of its cell's data term
    colour_most_context: float = 4.0
    colour_strokes: float = 0.3  # of each colour model
    colour_other_object: float = 0.2
    # That of a straight outline, for each pixel of its length, in edge weights.
    colour_outline_cost: float = 2.4
    colour_least_evidence: float = 0.25


P = Parameters()
