import numpy as np
import pytest

from napari_coseg import Corrections, cell_pair, cosegment, find_regions, load_result, save_result
from napari_coseg.coseg.corrections import CUT, JOINED
from napari_coseg.results.parts import follow_links


@pytest.mark.parametrize("shape", [(20, 30), (9, 20, 30)])
def test_a_line_on_one_slice_splits_the_whole_region(shape):
    labels, links = np.ones(shape, int), np.zeros(shape, np.uint8)
    links[(4,) * (len(shape) - 2)][:, 9:11] = CUT
    parts, count = follow_links(labels, links, (1,) * len(shape))
    assert count == 2 and (parts[..., :10] == 1).all() and (parts[..., 10:] == 2).all()


def test_a_line_that_stops_short_or_clips_a_corner_splits_nothing():
    labels, links = np.ones((20, 30), int), np.zeros((20, 30), np.uint8)
    links[:10, 15] = links[[0, 1, 2], [1, 1, 0]] = CUT
    assert follow_links(labels, links, (1, 1))[1] == 1


def test_a_line_merges_only_what_it_touches():
    labels, links = np.repeat([[0, 1, 2, 3]], 5, axis=1), np.zeros((1, 20), np.uint8)
    links[0, 8:12] = JOINED
    parts, count = follow_links(labels, links, (1, 1))
    assert count == 2 and parts[0, ::5].tolist() == [0, 1, 1, 2]


def test_a_split_is_saved_and_outlasts_another_run(tmp_path):
    cells = cell_pair((96, 96))
    result = cosegment(cells.control, task="object", seeds=[cells.strokes])
    before = find_regions(result)
    marks = np.zeros((96, 96), np.uint8)
    marks[before.rows[0].index[0]] = CUT
    marks *= before.labels[0] == before.rows[0].number
    save_result(result.corrected([Corrections.of(marks)]), tmp_path)
    loaded = load_result(tmp_path)
    again = cosegment(**loaded.case.arguments, task="object")
    assert np.array_equal(loaded.foreground[0], result.foreground[0])
    assert len(find_regions(loaded)) == len(find_regions(again)) == len(before) + 1
