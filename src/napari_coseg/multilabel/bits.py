"""One cut for each bit of the label: exact for convex costs under the linear prior.

The layers of Ishikawa's graph are then independent, and nested. So each pixel can bisect its
range, and neighbours in different halves never meet again (Hochbaum 2001; Chambolle and Darbon
2009). One flow serves all the cuts.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.cut import Cutter, Edges, GridGraph
from napari_coseg.multilabel.costs import DistanceCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.relaxation import after_first_flow


def solve_bits(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    graph, costs, count = energy.graph, energy.costs, energy.prior.count
    slope = energy.prior.span / (count - 1)
    if slope != 1:
        edges = [Edges(group.offset, group.forward * slope) for group in graph.edges]
        graph = GridGraph(graph.shape, edges, graph.mask)
    sent = None
    if isinstance(costs, DistanceCosts) and costs.squared:
        graph, sent = after_first_flow(graph, costs.target, progress)
    cutter = Cutter(graph, engine, progress, warm=sent is not None)
    labels = np.zeros(graph.shape, np.int32)
    bits = (count - 1).bit_length()
    for done, bit in enumerate(reversed(range(bits))):
        progress.report(done / bits, f"Cutting for bit {done + 1} of {bits}")
        upper = labels + np.int32(1 << bit)
        missing = upper >= count
        upper[missing] = count - 1
        unary = costs.change(upper - 1, upper)
        if sent is not None:
            unary += sent
        unary[missing] = np.inf
        ones = cutter.solve(unary)
        labels += ones * np.int32(1 << bit)
        if bit:
            cutter.separate(ones)
    return labels
