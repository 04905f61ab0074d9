"""One cut for each bit of the label: exact for convex costs under the linear prior.

The layers of Ishikawa's graph are then independent, and nested. So each pixel can bisect its
range, and neighbours in different halves never meet again (Hochbaum 2001; Chambolle and Darbon
2009). One flow serves all the cuts.
"""

from __future__ import annotations

import numpy as np

from napari_coseg.cut import Cutter, Edges, GridGraph
from napari_coseg.model.progress import Progress
from napari_coseg.multilabel.energy import LabelEnergy


def solve_bits(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    graph, count = energy.graph, energy.prior.count
    slope = energy.prior.span / (count - 1)
    edges = [Edges(group.offset, group.forward * slope) for group in graph.edges]
    cutter = Cutter(GridGraph(graph.shape, edges, graph.mask), engine, progress)
    labels = np.zeros(graph.shape, np.int32)
    bits = (count - 1).bit_length()
    for done, bit in enumerate(reversed(range(bits))):
        progress.report(done / bits, f"Cutting for bit {done + 1} of {bits}")
        raised = labels + np.int32(1 << bit)
        upper = np.minimum(raised, count - 1)
        unary = energy.costs.change(upper - 1, upper)
        unary[raised >= count] = np.inf
        ones = cutter.solve(unary)
        np.copyto(labels, raised, where=ones)
        if bit:
            cutter.separate(ones)
    return labels
