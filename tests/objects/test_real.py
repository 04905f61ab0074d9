import numpy as np
import pytest

from benchmarks import objects, pictures
from napari_coseg import cosegment, read_scan


@pytest.mark.parametrize("name", ["stone", "banana"])
def test_the_papers_pairs(data, name):
    (pair,) = objects.pairs_of(name)
    assert max(photo.wrong(found) for photo, found in zip(pair, objects.segment(pair))) <= 0.5


@pytest.mark.parametrize(
    ("stroked", "score", "limit"),
    [(2, objects.wrong_on_both, 3.5), (1, objects.wrong_on_second, 6)],
)
def test_icoseg(data, stroked, score, limit):
    pairs = objects.pairs_of("icoseg")
    assert objects.scored(pairs, lambda pair: objects.segment(pair, stroked), score)[0] <= limit


def test_nuclei(data):
    pairs = objects.pairs_of("dsb2018")
    found, _ = objects.scored(pairs, lambda pair: objects.segment(pair, 1), objects.dice_on_second)
    assert found >= 0.88


@pytest.mark.parametrize(("name", "least"), [("em_membranes", 0.65), ("monuseg", 0.6)])
def test_strokes_carry_over_to_the_next_picture(data, name, least):
    assert pictures.transfer(name, pictures.ours)[0] >= least


@pytest.mark.parametrize(("name", "least"), [("worms", 0.8), ("skin_ph2", 0.75)])
def test_one_model_of_three_pictures(data, name, least):
    assert objects.many_examples(name)[0] >= least


def test_touching_nuclei_are_parted(data):
    assert np.mean(objects.nuclei_f1()) >= 0.82


def test_the_arrested_cells_and_nothing_else(data):
    assert pictures.arrested() == [4, 0]


@pytest.mark.parametrize("background", [False, True])
def test_a_widefield_channel_does_not_stretch_a_nucleus(data, background):
    scan = read_scan(data / "microscopy/xyzc_16bit__dna_conf_wf.tif")
    strokes = np.zeros(scan.shape, np.uint8)
    strokes[21, 64:67, 50:75], strokes[21, 2:5] = 1, 2 * background
    for found in cosegment(scan, scan, "object", seeds=(strokes, None)).foreground:
        slices = np.flatnonzero(found.any(axis=(1, 2)))  # the confocal channel has it in 17 to 26
        assert 14 <= slices[0] <= 18 and 25 <= slices[-1] <= 29


def test_plain_masses_in_ultrasound_and_none_in_normal_ones(data):
    found, most_of_a_normal = pictures.abnormal("breast_us")
    assert found >= 0.35 and most_of_a_normal < 1
