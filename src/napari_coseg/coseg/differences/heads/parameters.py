"""The constants of the heads engine that are not fitted.

Lengths are in millimetres of an adult human brain. Levels count widths of a scan's main histogram
peak from its centre. Odds are natural logarithms, and 0 is even.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """Grouped by the stage that reads them."""

    # The lattice and the features
    cell: float = 2.0
    noise_width: float = 0.8
    edge: float = 2.5  # a step of so many levels is not smoothed over
    context_width: float = 3.0
    peak_reach: float = 4.0  # within which a lesion's edge is measured against its peak
    reach: float = 8.0  # over which a lesion makes its surroundings suspect
    rim: float = 3.0  # masks differ here, with the skull stripping and the partial volume
    ventricle_reach: float = 36.0  # along the scan's fluid, from the atlas's ventricles
    flair_first: float = 3.0  # how much more FLAIR counts in a blend: it shows edges best
    least_cyst: float = 2000.0  # cubic millimetres
    least_chance: float = 0.02  # of a cell that is looked at in context

    # Detection
    faintest: float = -2.0  # odds that have no bin
    shared_margin: float = 2.0  # by which odds must pass a reference's at the same place
    chance: float = 6e-6  # the share of a brain in one bin that could be chance
    doubt: float = 1.5  # the histogram term decides between these odds and their negative
    saturation: float = 0.2  # see `excess_energy`
    detection_smoothness: float = 0.12

    # Outlines
    fine_smoothness: float = 0.15
    edge_floor: float = 0.15  # the share of the smoothness that is left at an edge
    smallest: float = 15.0  # cubic millimetres: a ball 3 mm across


PARAMETERS = Parameters()
