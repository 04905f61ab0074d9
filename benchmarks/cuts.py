"""One grid cut, building included, beside PyMaxflow's own grid interface."""

import statistics

import maxflow
import numpy as np
from scipy import ndimage

from benchmarks.common import measure, print_table
from napari_coseg.cut import Edges, GridGraph, edge_ends, face_offsets, min_cut

SHAPES = [(512,) * 2, (1024,) * 2, (2048,) * 2, (128,) * 3, (192,) * 3, (256,) * 3]
SMOOTHNESS = {"weak": 0.3, "strong": 3.0}


def noisy_blobs(shape, smoothness):
    """Blobs at -1 and 1 under noise of deviation 1.5, with contrast-sensitive edge weights."""
    rng = np.random.default_rng(0)
    blobs = ndimage.zoom(rng.normal(size=[n // 16 for n in shape]).astype(np.float32), 16, order=1)
    image = np.sign(blobs) + 1.5 * rng.standard_normal(shape, np.float32)
    ends = map(edge_ends, face_offsets(len(shape)))
    return image, [smoothness * np.exp(-((image[p] - image[q]) ** 2) / 9) for p, q in ends]


def grid_graph(weights):
    shape = (weights[0].shape[0] + 1, *weights[0].shape[1:])
    return GridGraph(shape, [Edges(*group) for group in zip(face_offsets(len(shape)), weights)])


def pymaxflow_cut(unary, weights):
    """As its manual advises: counts given in advance, and each edge added once."""
    graph = maxflow.GraphFloat(unary.size, sum(each.size for each in weights))
    nodes = graph.add_grid_nodes(unary.shape)
    for offset, each in zip(face_offsets(unary.ndim), weights):
        structure = np.zeros((3,) * unary.ndim)
        structure[tuple(1 + step for step in offset)] = 1
        padded = np.pad(each, [(0, step) for step in offset])
        graph.add_grid_edges(nodes, padded, structure, symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(unary, 0), np.maximum(-unary, 0))
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def our_cut(unary, weights):
    return min_cut(grid_graph(weights), unary)


def prepare(cut, shape, smoothness):
    cut(*noisy_blobs((32,) * len(shape), smoothness))
    problem = noisy_blobs(shape, smoothness)
    return lambda: cut(*problem)


def main() -> None:
    speedups = []

    def row(shape, name):
        repeats = 3 if np.prod(shape) < 3e6 else 1
        ours, peer = (
            measure(prepare, cut, shape, SMOOTHNESS[name], repeats=repeats)
            for cut in (our_cut, pymaxflow_cut)
        )
        speedups.append(peer.seconds / ours.seconds)
        return [
            f"{shape[0]}^{len(shape)}",
            name,
            *(ours.seconds, peer.seconds, speedups[-1]),
            *(round(ours.added_mb), round(peer.added_mb), ours.added_mb / peer.added_mb),
            np.count_nonzero(ours.value != peer.value),
        ]

    header = ["grid", "smoothness", "ours, s", "PyMaxflow, s", "speed-up"]
    header += ["ours, MB", "PyMaxflow, MB", "share of memory", "labels that differ"]
    print_table("One grid cut", header, (row(s, name) for s in SHAPES for name in SMOOTHNESS))
    print(f"\nGeometric mean speed-up: {statistics.geometric_mean(speedups):.2f}")
