"""Minimum cuts: the numba kernel and PyMaxflow behind one interface.

A cut labels each node 0 or 1 so as to minimise

    sum_p unary[p] x_p  +  sum_(p, q) forward_pq x_p (1 - x_q) + backward_pq (1 - x_p) x_q
"""

from napari_coseg.cut.engines import Cutter, cut_memory, min_cut
from napari_coseg.cut.grid import Edges, GridGraph, edge_ends, face_offsets
from napari_coseg.cut.sparse import OPEN, SparseGraph

__all__ = [
    "OPEN",
    "Cutter",
    "Edges",
    "GridGraph",
    "SparseGraph",
    "cut_memory",
    "edge_ends",
    "face_offsets",
    "min_cut",
]
