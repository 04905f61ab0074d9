"""A whole default `cosegment`: two brains, ten times as much, and a slice."""

import itertools
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.common import DATA, measure, print_table, timed
from napari_coseg import Session, cosegment, read_scan

FILES = DATA / "brats2018/TCIA01_201/flair.nii.gz", DATA / "ms_mni/patient07/flair.nii.gz"


def slices():
    """The tumour's slice and a matching normal one, each padded to 256x256."""
    planes = (read_scan(path).data[:, :, 100] for path in FILES)
    return [np.pad(plane, [((256 - n) // 2,) * 2 for n in plane.shape]) for plane in planes]


def warm_up():
    cosegment(*(read_scan(path).data[::4, ::4, ::4] for path in FILES))


def from_files():
    warm_up()
    return lambda: cosegment(*FILES).residual_volume


def from_arrays(zoom):
    from scipy import ndimage

    warm_up()
    arrays = [ndimage.zoom(read_scan(path).data, zoom, order=0) for path in FILES]
    spacing = [(1 / zoom,) * 3] * 2
    return lambda: sum(map(np.count_nonzero, cosegment(*arrays, spacing=spacing).masks))


def two_plain_cuts():
    from benchmarks.cuts import pymaxflow_cut
    from napari_coseg.image.edges import contrast_edges
    from napari_coseg.image.shapes import bounding_box

    problems = []
    for path in FILES:
        image = read_scan(path).data
        image = np.ascontiguousarray(image[bounding_box(image != 0)], np.float32)
        image = (image - image[image != 0].mean()) / image[image != 0].std()
        edges = contrast_edges(image[np.newaxis], (1, 1, 1), 1.0, 1.0)
        problems.append((1 - image, [group.forward for group in edges]))
    return lambda: [pymaxflow_cut(*problem).sum() for problem in problems]


def one_slice():
    pair = slices()
    cosegment(*pair)
    return lambda: cosegment(*pair).residual_volume


def one_more_stroke():
    session, seeds, rows = (
        Session(*slices()),
        np.zeros((256, 256), np.uint8),
        itertools.count(80, 3),
    )

    def work():
        seeds[next(rows), 90:110] = 2
        return session.run(seeds=(seeds, None)).residual_volume

    work()
    return work


def command_seconds(*arguments):
    command = [sys.executable, *map(str, arguments)]
    runs = (timed(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in "123")
    return min(seconds for seconds, _ in runs)


def rows():
    peer, ours = measure(two_plain_cuts, repeats=2), measure(from_files)
    yield "Two PyMaxflow cuts, cropped to the brains", peer.seconds, round(peer.process_mb), ""
    speedup = f"{peer.seconds / ours.seconds:.1f}x faster"
    yield "`cosegment` of the two files", ours.seconds, round(ours.process_mb), speedup
    small, large = measure(from_arrays, 1), measure(from_arrays, 10 ** (1 / 3), repeats=2)
    yield "The same as arrays", small.seconds, round(small.process_mb), ""
    yield (
        f"{large.value / small.value:.1f} times the voxels in the masks",
        *(large.seconds, round(large.process_mb)),
        f"{large.seconds / small.seconds:.1f}x the time, "
        f"{large.process_mb / small.process_mb:.1f}x the memory",
    )
    yield "A 256x256 slice pair", measure(one_slice, repeats=10).seconds, "", ""
    yield "The same after one more stroke", measure(one_more_stroke, repeats=10).seconds, "", ""
    main = "from napari_coseg.cli import main; main()"
    with tempfile.TemporaryDirectory() as folder:
        run = command_seconds("-c", main, "run", *FILES, "-o", folder, "--overwrite")
    yield "`napari-coseg run` on the two files, start to exit", run, "", ""
    yield "`napari-coseg --help`", command_seconds("-c", main, "--help"), "", ""
    yield "`import napari_coseg`", command_seconds("-c", "import napari_coseg"), "", ""


def main() -> None:
    print_table("Whole runs", ["work", "seconds", "peak MB of the process", "ratio"], rows())
