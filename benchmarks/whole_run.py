"""A whole default `cosegment`: two brains, ten times as much, a stroke and a slice."""

import itertools
import os
import subprocess
import sys
import tempfile

import numpy as np
from scipy import ndimage

from benchmarks.common import DATA, measure, print_table, timed
from napari_coseg import Session, as_scan, brain_phantom_pair, cosegment, read_scan, save_result

FILES = DATA / "brats2018/TCIA01_201/flair.nii.gz", DATA / "ms_mni/patient07/flair.nii.gz"
CLINICAL = DATA / "ms_thick/105465/flair.nii.gz"


def first_run(prepare, *arguments, processes=3):
    """Atlas fits are remembered, so each timed run needs a process of its own."""
    runs = (measure(prepare, *arguments, repeats=1) for _ in range(processes))
    return min(runs, key=lambda run: run.seconds)


def warm_up():
    """Loads the libraries and the compiled code, on other scans."""
    cosegment(read_scan(DATA / "ms_thick/105465/flair.nii.gz"), brain_phantom_pair().healthy)


def from_files(count):
    warm_up()
    return lambda: cosegment(*FILES[:count]).residual_volume


def from_arrays(zoom):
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


def another_slice():
    """As in Live, where the volumes' fits serve every slice."""
    volumes, levels = [read_scan(path) for path in FILES], itertools.count(90)

    def work():
        index = slice(None), slice(None), next(levels)
        return cosegment(*(as_scan(each, index=index) for each in volumes)).residual_volume

    work()
    return work


def another_stroke():
    session, rows = Session(*FILES), itertools.count(100, 3)
    seeds = np.zeros(session.case.scans[0].shape, np.uint8)

    def work():
        seeds[next(rows), 110:120, 100] = 2
        return session.run(seeds=(seeds, None)).residual_volume

    work()
    return work


def run_and_save():
    def work(path):
        with tempfile.TemporaryDirectory() as folder:
            save_result(cosegment(path), folder)

    work(DATA / "ms_thick/104252/flair.nii.gz")
    return lambda: work(CLINICAL)


def command_seconds(*arguments, empty_cache=False):
    def once():
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | ({"NUMBA_CACHE_DIR": cache} if empty_cache else {})
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=env)

    return min(timed(once)[0] for _ in range(2 if empty_cache else 3))


def rows():
    peer = measure(two_plain_cuts)
    yield "Two PyMaxflow cuts, cropped to the brains", peer.seconds, round(peer.process_mb), ""
    for work, count in ("`cosegment` of the two files", 2), ("Of one file", 1):
        ours = first_run(from_files, count)
        yield work, ours.seconds, round(ours.process_mb), f"{ours.seconds / peer.seconds:.2f}x"
    small, large = first_run(from_arrays, 1), first_run(from_arrays, 10 ** (1 / 3), processes=1)
    yield "The pair as arrays", small.seconds, round(small.process_mb), ""
    yield (
        f"{large.value / small.value:.1f} times the voxels in the masks",
        *(large.seconds, round(large.process_mb)),
        f"{large.seconds / small.seconds:.1f}x the time, "
        f"{large.process_mb / small.process_mb:.1f}x the memory",
    )
    yield "Another stroke on the volume", measure(another_stroke, repeats=5).seconds, "", ""
    yield "Another slice", measure(another_slice, repeats=10).seconds, "", ""
    with tempfile.TemporaryDirectory() as folder:
        run = command_seconds("-m", "napari_coseg", "run", *FILES, "-o", folder, "--overwrite")
    yield "`napari-coseg run` on the two files, start to exit", run, "", ""
    warm = first_run(run_and_save).seconds
    yield "A clinical scan, run and saved in a warm process", warm, "", ""
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "napari_coseg", "run", CLINICAL, "-o", folder, "--overwrite"
        run, first = command_seconds(*command), command_seconds(*command, empty_cache=True)
    yield "`napari-coseg run` on it", run, "", f"{run / warm:.1f}x the warm process"
    yield "The same with nothing compiled", first, "", f"{first / run:.1f}x the command"
    yield "`napari-coseg --help`", command_seconds("-m", "napari_coseg", "--help"), "", ""


def main() -> None:
    print_table("Whole runs", ["work", "seconds", "peak MB of the process", "ratio"], rows())
