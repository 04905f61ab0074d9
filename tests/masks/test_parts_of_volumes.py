"""A slice or a box of a medical volume is masked as the volume is."""

import numpy as np
import pytest
from change_samples import brain, noisy, with_skull

from napari_coseg import InputError, Scan, cosegment, load_run, save_result, view_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject

BOX = slice(None), slice(0, 30), slice(0, 30)


@pytest.fixture(scope="module")
def heads():
    image, spacing = brain((48, 56, 44))
    volumes = (noisy(with_skull(image, spacing), 0.02, seed) for seed in range(2))
    return [Scan(each, spacing, affine=np.diag([*spacing, 1]), unit="mm") for each in volumes]


@pytest.mark.parametrize("task", ["differences", "change"])
@pytest.mark.parametrize("part", [(slice(None), slice(None), slice(40, 41)), BOX])
def test_a_part_has_the_volumes_mask(heads, task, part):
    result = cosegment(*(view_scan(head, part) for head in heads), task)
    np.testing.assert_array_equal(result.masks[0], cosegment(*heads, task).masks[0][part])


def test_a_slice_has_its_place_in_the_volumes_atlas(heads):
    def depth(scan):
        subject = StandardSubject.of(scan)
        atlas = recognition_of(subject, Progress()).atlas
        return subject.put_back(atlas.sample("depth", subject.shape))

    part = slice(None, None, -1), 30, slice(5, 40)
    assert np.allclose(depth(view_scan(heads[0], part)), depth(heads[0])[part], atol=1e-3)


def test_a_slice_without_brain_is_refused(heads):
    with pytest.raises(InputError, match="misses this slice"):
        cosegment(*(view_scan(head, (slice(1, 2),)) for head in heads))


def test_a_saved_run_on_a_part_repeats_without_files(heads, tmp_path):
    result = cosegment(*(view_scan(head, BOX) for head in heads))
    save_result(result, tmp_path)
    again = cosegment(**load_run(tmp_path).arguments)
    np.testing.assert_array_equal(again.masks, result.masks)
