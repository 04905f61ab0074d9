"""The multi-label solvers and tools beside PyMaxflow, Otsu and scikit-image."""

import imageio.v3 as iio
import maxflow
import numpy as np
from maxflow import fastmin
from scipy.optimize import minimize_scalar
from skimage import color, filters, restoration
from skimage import data as pictures

from benchmarks.common import DATA, dice, measure, print_table
from napari_coseg import classify, denoise, disparity, minimize_labels, read_scan
from napari_coseg.cut import Edges, GridGraph, face_offsets, min_cut

TSUKUBA = DATA / "middlebury" / "tsukuba"
SHIFTS = np.arange(16)
BRAINS = ["IBSR_01", "IBSR_03", "IBSR_07"]
PICTURES = ["camera", "astronaut", "moon", "brick", "grass", "immunohistochemistry", "cell"]
WEIGHTS = {"linear": 10, "potts": 20}


def stereo_costs():
    """Absolute colour differences, summed and capped at 60: the same costs for us and peers."""
    left, right = (iio.imread(TSUKUBA / name).astype(float) for name in ("imL.png", "imR.png"))
    columns = np.maximum(np.arange(left.shape[1])[:, None] - SHIFTS, 0)
    return np.ascontiguousarray(np.abs(left[:, :, None] - right[:, columns]).sum(-1).clip(max=60))


def stereo_energy(costs, labels, prior):
    jumps = np.abs(np.concatenate([np.diff(labels, axis=axis).ravel() for axis in (0, 1)]))
    paid = jumps.sum() if prior == "linear" else np.count_nonzero(jumps)
    return np.take_along_axis(costs, labels[..., None], -1).sum() + WEIGHTS[prior] * paid


def layered_pymaxflow(costs, weight):
    """The lecture's graph: a chain of nodes for each pixel, with the costs on its links."""
    shape = (*costs.shape[:2], costs.shape[2] - 1)
    graph = maxflow.GraphFloat(np.prod(shape), 3 * np.prod(shape))
    nodes = graph.add_grid_nodes(shape)
    graph.add_grid_tedges(nodes[..., 0], costs[..., 0], 0)
    graph.add_grid_tedges(nodes[..., -1], 0, costs[..., -1])
    links = costs[..., 1:-1].ravel()
    graph.add_edges(
        nodes[..., :-1].ravel(), nodes[..., 1:].ravel(), links, np.full(links.size, 1e9)
    )
    beside = np.zeros((3, 3, 3))
    beside[2, 1, 1] = beside[1, 2, 1] = 1
    graph.add_grid_edges(nodes, weight, beside, symmetric=True)
    graph.maxflow()
    return (~graph.get_grid_segments(nodes)).sum(axis=-1)


def our_stereo(prior):
    costs = stereo_costs()
    minimize_labels(costs[:20, :20], prior, WEIGHTS[prior])
    return lambda: minimize_labels(costs, prior, WEIGHTS[prior]).labels


def peer_stereo(prior):
    costs, weight = stereo_costs(), WEIGHTS[prior]
    if prior == "linear":
        return lambda: layered_pymaxflow(costs, weight)
    return lambda: fastmin.aexpansion_grid(costs, weight * (1 - np.eye(SHIFTS.size))).astype(int)


def bad_pixels(labels):
    """The percentage of Tsukuba's visible pixels that are off by more than 1."""
    truth, visible = (iio.imread(TSUKUBA / f"{n}.png")[..., 0] for n in ("groundtruth", "nonocc"))
    return 100 * float(np.mean(np.abs(labels - truth / 16)[visible == 255] > 1))


def solver_rows():
    costs = stereo_costs()
    for prior, peer in [("linear", "PyMaxflow, layered"), ("potts", "maxflow.fastmin")]:
        ours, theirs = measure(our_stereo, prior), measure(peer_stereo, prior)
        energies = (f"{stereo_energy(costs, run.value, prior):.0f}" for run in (ours, theirs))
        times = ours.seconds, theirs.seconds, theirs.seconds / ours.seconds
        yield prior, peer, *energies, *times, ours.added_mb, theirs.added_mb


def our_disparity():
    left, right = (iio.imread(TSUKUBA / name) for name in ("imL.png", "imR.png"))
    disparity(left[:20], right[:20], channel_axis=-1)
    return lambda: disparity(left, right, channel_axis=-1).labels


def disparity_rows():
    for name, run in [
        ("disparity, defaults", measure(our_disparity)),
        ("PyMaxflow, layered", measure(peer_stereo, "linear", repeats=1)),
        ("maxflow.fastmin", measure(peer_stereo, "potts", repeats=1)),
    ]:
        yield name, bad_pixels(run.value), run.seconds


def plain_pymaxflow(unary, weight):
    graph = maxflow.GraphFloat(unary.size, unary.ndim * unary.size)
    nodes = graph.add_grid_nodes(unary.shape)
    half = maxflow.vonNeumann_structure(unary.ndim, directed=True)
    graph.add_grid_edges(nodes, weight, half, symmetric=True)
    graph.add_grid_tedges(nodes, unary, 0)
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def brain(name, image="t1"):
    return read_scan(DATA / "ibsr18" / name / f"{image}.nii.gz")


def our_classes(name):
    scan = brain(name)
    classify(scan)
    return lambda: classify(scan).labels


def peer_brain_cut(name):
    t1 = brain(name).data
    unary = np.ascontiguousarray(t1 / np.median(t1[t1 > 0]) - 1)
    return lambda: plain_pymaxflow(unary, 0.05)


def class_rows():
    rows = []
    for name in BRAINS:
        t1, truth = brain(name).data, brain(name, "labels").data
        otsu = (t1 > 0) * (1 + np.digitize(t1, filters.threshold_multiotsu(t1[t1 > 0]), True))
        ours, cut = measure(our_classes, name), measure(peer_brain_cut, name, repeats=1)
        scores = [dice(found == k, truth == k) for found in (ours.value, otsu) for k in (2, 3)]
        rows.append([*scores, ours.seconds, cut.seconds])
        yield name, *rows[-1]
    yield "mean", *np.mean(rows, axis=0)


def noisy_picture(name, noise):
    """A 512×512 picture from scikit-image, and an 8-bit copy with Gaussian noise."""
    clean = getattr(pictures, name)()[:512, :512]
    clean = color.rgb2gray(clean) * 255 if clean.ndim == 3 else clean.astype(float)
    noisy = clean + np.random.default_rng(0).normal(0, noise, clean.shape)
    return clean, np.rint(noisy).clip(0, 255).astype(np.uint8)


def psnr(image, clean):
    return float(10 * np.log10(255**2 / np.mean((image - clean) ** 2)))


def best_tv(noisy, clean):
    """scikit-image's PSNR at its best weight, found with the clean picture in hand."""

    def loss(log_weight):
        return -psnr(restoration.denoise_tv_chambolle(noisy, np.exp(log_weight)) * 255, clean)

    return -minimize_scalar(loss, bounds=(-5, -0.5), options={"xatol": 0.05}).fun


def quality_rows():
    for name in PICTURES:
        cells = []
        for noise in (10, 20):
            clean, noisy = noisy_picture(name, noise)
            cells += [psnr(denoise(noisy).image, clean), best_tv(noisy, clean)]
        yield name, *(f"{cell:.2f}" for cell in cells)


def photon_rows():
    """dB gained over the Gaussian mean whose width is best, for 16-bit photon counts."""
    nuclei = read_scan(DATA / "formats/tiff/xy_16bit_calibrated__nuclei_various_shapes.tif").data
    for name, picture in ("nuclei", nuclei), ("camera", pictures.camera()[:384, :384]):
        gains = []
        for peak in (3, 10, 30, 200):
            clean = (picture - picture.min()) / np.ptp(picture) * peak
            noisy = np.random.default_rng(0).poisson(clean).astype(np.uint16)
            means = (filters.gaussian(noisy.astype(float), 2 ** (n / 2)) for n in range(-2, 5))
            gains.append(psnr(denoise(noisy).image, clean) - max(psnr(m, clean) for m in means))
        yield name, *(f"{gain:+.1f}" for gain in gains)


def denoising_work(who):
    """A single cut thresholds the same picture at mid-grey, with the TV weight that suits it."""
    noisy, weight = noisy_picture("camera", 20)[1], 11.0
    unary = 127.5 - noisy
    graph = GridGraph(noisy.shape, [Edges(offset, weight) for offset in face_offsets(2)])
    work = {
        "denoise, defaults": lambda: denoise(noisy).image,
        "one cut, PyMaxflow": lambda: plain_pymaxflow(unary, weight),
        "one cut, our kernel": lambda: min_cut(graph, unary),
    }[who]
    work()
    return work


def denoising_time_rows():
    names = ["denoise, defaults", "one cut, PyMaxflow", "one cut, our kernel"]
    times = [measure(denoising_work, name, repeats=5).seconds for name in names]
    for name, seconds in zip(names, times):
        yield name, 1000 * seconds, times[0] / seconds


def main():
    print_table(
        "Tsukuba, 16 labels",
        ["Prior", "Peer", "Energy", "Peer's", "s", "Peer's s", "Speed-up", "MB", "Peer's MB"],
        solver_rows(),
    )
    print_table("Disparity on Tsukuba", ["Method", "Bad pixels, %", "s"], disparity_rows())
    print_table(
        "Tissue classes: Dice and time",
        ["Scan", "Grey", "White", "Otsu grey", "Otsu white", "s", "One PyMaxflow cut, s"],
        class_rows(),
    )
    print_table("Denoising 512×512", ["Work", "ms", "denoise over this"], denoising_time_rows())
    print_table(
        "Denoising: PSNR in dB",
        ["Picture", "Noise 10", "scikit-image's best", "Noise 20", "scikit-image's best"],
        quality_rows(),
    )
    print_table(
        "Photon noise: dB over the best Gaussian mean",
        ["Picture", "3 photons at most", "10", "30", "200"],
        photon_rows(),
    )
