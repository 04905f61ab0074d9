"""Compiling the cut kernels in a second process, while the first is busy with the images."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from napari_coseg.cut import OPEN, Edges, GridGraph, min_cut
from napari_coseg.cut.maxflow_kernel import search


def is_compiled() -> bool:
    """Whether an earlier run has stored the kernels, or no run ever can."""
    folder = search.stats.cache_path
    return not folder or any(Path(folder).glob("maxflow_kernel.search-*.nbc"))


@contextmanager
def compiling_ahead() -> Iterator[bool]:
    """Gives whether this is the first run. The kernels arrive through numba's disk cache."""
    if is_compiled():
        yield False
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL
    ) as child:
        try:
            yield True
        finally:
            child.kill()


if __name__ == "__main__":
    grid = GridGraph((2, 2), [Edges((0, 1), np.ones((2, 1), np.float32))])
    min_cut(grid, np.ones(grid.shape))
    min_cut(grid.fold(np.full(grid.size, OPEN, np.int8)).graph, np.ones(grid.size))
