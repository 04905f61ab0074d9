"""Every tuned constant of `differences` for scans.

Lengths are in millimetres of an adult human brain. Levels count widths of a scan's main histogram
peak from its centre. Evidence and odds are about natural logarithms, and 0 is even.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """Grouped by the stage that reads them."""

    # The lattice and the levels
    cell: float = 2.0
    noise_width: float = 0.8
    edge: float = 2.5  # a step of so many levels is not smoothed over
    context_width: float = 3.0
    side_width: float = 2.5  # the blur under which the two hemispheres match
    rim: float = 3.0  # masks differ here, with the skull stripping and the partial volume
    asymmetric: float = 0.9  # levels between the two sides that keep a place out of the statistics
    ventricle_reach: float = 36.0  # along the scan's fluid, from the atlas's ventricles

    # Evidence for a spot: its height, less what is normal there
    spot_threshold: float = 1.25
    spot_least: float = 2.1  # the level below which nothing is one
    brightest: float = 14.0  # the level beyond which all are alike
    spot_width: float = 1.5  # over which the height is measured, so that thin things have less
    mirror_reach: float = 5.0
    spot_background: float = 1.1
    spot_near_fluid: float = 0.5  # the same beside fluid
    spot_joined: float = 0.55  # of the level at which it is joined to the cortex
    spot_rim: float = 1.2  # of its own level, at the mask's edge
    spot_unlike_lesions: float = 1.5  # bright in T1 or dark in T2, as white matter itself is
    t2_fluid: float = 12.0  # in T2, the highest level that fluid is given
    t2_fluid_share: float = 0.7  # of that, from which a cell and its neighbours are fluid
    t2_spot_threshold: float = 0.3
    t2_spot_grey: float = 2.0

    # Evidence for a mass: its thick level, less the other side's
    mass_gain: float = 2.0
    mass_threshold: float = 1.1
    mass_mirror: float = 1.5  # where the other side is high too
    mass_like_fluid: float = 0.5  # bright in T2, or dark in T1
    in_ventricles: float = 2.0
    off_tissue: float = 3.0

    # Detection in brains
    faintest: float = -2.0  # evidence that has no bin
    evidence_step: float = 0.5
    threshold: float = 0.1  # what evidence must pass without the histogram term's help
    shared_margin: float = 1.8  # by which evidence must pass a reference's at the same place
    margin_gain: float = 3.65  # with the root of the share of mass nearby
    margin_doubt: float = 2.1
    twin_width: float = 0.43  # of the Gaussian by which a normal brain's counts fall from there
    chance: float = 6e-6  # the share of a brain in one bin that could be chance
    push: float = 0.3  # see `excess_energy`
    saturation: float = 0.2
    detection_smoothness: float = 0.12

    # Detection without an atlas
    look_step: float = 0.5
    ordinary: float = 1.5  # levels; a sharper main peak is only less noise
    look_floor: float = 2e-5  # of the mask
    look_tolerance: float = 1.5  # normal scans fill a bin this many times as much as each other
    look_push: float = 0.45
    look_saturation: float = 0.08
    look_smoothness: float = 6.0
    common_fluid: float = 0.005  # of the mask

    # Outlines of masses
    least_mass: float = 200.0  # cubic millimetres of solid core
    large_mass: float = 6000.0  # the same, for a region that is faint or would do as a spot
    sure_mass: float = 1.6  # the evidence from which it is not faint
    spot_seed: float = -0.35  # the least evidence of a detected cell that starts a spot
    refits: int = 8
    reach: float = 8.0  # over which a mass makes its surroundings suspect
    prior_detected: float = 0.5  # in favour of the detected cells
    prior_far: float = 2.2
    prior_gain: float = 4.3
    prior_without_mirror: float = 0.35  # makes up for the asymmetry that is then unknown
    prior_contrast: float = 1.2  # the stronger a mass's contrast, the less doubt is left
    asymmetry: float = 0.5
    asymmetry_like_fluid: float = 0.9
    most_for_normal: float = 1.4
    most_for_lesion: float = 2.5
    surprise: float = 0.02  # the share of a lesion that may look like normal tissue
    fade: float = 0.62  # the share of a lesion's contrast that its edge keeps
    halo: float = 0.2  # the share of a lesion's size that its fainter halo has
    mass_smoothness: float = 5.3
    edge_floor: float = 0.15  # the share of the smoothness that is left at an edge

    # Outlines of spots, and at full resolution
    spot_reach: float = 4.0
    spot_edge: float = 0.35
    spot_edge_grey: float = 0.4
    spot_edge_share: float = 0.33  # of the peak
    spot_sharpness: float = 3.0  # log odds for each level beyond the edge
    coarse_trust: float = 3.0  # in the lattice's outline, at full resolution
    fine_smoothness: float = 0.5


PARAMETERS = Parameters()
