"""The one interface to every cut engine."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.errors import InputError, TooLargeError, shape_text
from napari_coseg._base.memory import SMALLER_INPUT, require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.cut.grid import GridGraph
from napari_coseg.cut.numba_engine import NumbaCutter
from napari_coseg.cut.pymaxflow_engine import PyMaxflowCutter
from napari_coseg.cut.sparse import SparseGraph

MOST_NODES = 2**30  # node numbers are 32-bit

_ENGINES: dict[str, type[NumbaCutter | PyMaxflowCutter]] = {
    "numba": NumbaCutter,
    "pymaxflow": PyMaxflowCutter,
}


def cut_memory(nodes: int, edges: int, engine: str = "numba", grid: bool = True) -> int:
    """The bytes that an engine needs for a graph, besides the graph's own weights."""
    if engine == "pymaxflow":
        return 110 * nodes + 110 * edges
    return 28 * nodes + 8 * edges if grid else 52 * nodes + 48 * edges


class Cutter:
    """Solves one graph for one unary term after another, keeping the flow between them."""

    def __init__(
        self,
        graph: GridGraph | SparseGraph,
        engine: str = "numba",
        progress: Progress | None = None,
        warm: bool = False,
    ) -> None:
        """`warm` says that an earlier flow cancels most terms, so their rounding is ignored."""
        if engine not in _ENGINES:
            raise InputError(f"There is no engine {engine!r}; choose from {', '.join(_ENGINES)}.")
        work = f"A cut of {graph.size:,} nodes"
        if graph.size > MOST_NODES:
            raise TooLargeError(f"{work} passes the limit of {MOST_NODES:,}. {SMALLER_INPUT}")
        grid = isinstance(graph, GridGraph)
        require_memory(cut_memory(graph.size, graph.edge_count, engine, grid), work)
        self._shape = graph.shape
        self._engine = _ENGINES[engine](graph, progress or Progress(), warm)

    def solve(self, unary: np.ndarray, largest: bool = False, safe: bool = False) -> np.ndarray:
        """The boolean labels of a minimum cut.

        Parameters
        ----------
        unary
            The cost of label 1 less that of label 0, in the graph's shape. An infinite one fixes
            the node's label.
        largest
            Of several minimum cuts, return the one with the most ones instead of the fewest.
        safe
            Allow for the engine's rounding: the ones returned are certainly a subset of every
            exact minimum cut's, or with `largest` a superset.
        """
        unary = np.asarray(unary)
        if unary.shape != self._shape:
            raise InputError(
                f"The unary terms are {shape_text(unary.shape)} "
                f"but the graph is {shape_text(self._shape)}."
            )
        dtype = np.float32 if unary.dtype == np.float32 else np.float64
        unary = np.require(unary, dtype, ["C", "W"])
        if np.isnan(unary.min(initial=0)):
            raise InputError("The unary terms hold NaN; replace those values.")
        return self._engine.solve(unary, largest, safe)

    def flows(self) -> list[np.ndarray] | None:
        """The net flow along each of a grid's `edges` after a cut. PyMaxflow does not tell."""
        return self._engine.flows()

    def separate(self, labels: np.ndarray) -> None:
        """Split the graph along `labels`, the last cut, so that each side is solved on its own.

        Each edge from a 1 at p to a 0 at q becomes the unary terms `weight * (x_p - x_q)`.
        """
        self._engine.separate(np.require(labels, bool, ["C", "W"]).ravel())

    @property
    def error_bound(self) -> float:
        """How far rounding can leave the last cut's cost above the true minimum."""
        return self._engine.error_bound


def min_cut(
    graph: GridGraph | SparseGraph,
    unary: np.ndarray,
    engine: str = "numba",
    progress: Progress | None = None,
    largest: bool = False,
) -> np.ndarray:
    """One cut; see `Cutter.solve`."""
    return Cutter(graph, engine, progress).solve(unary, largest)
