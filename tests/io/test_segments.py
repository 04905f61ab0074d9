"""Other tools' masks: DICOM SEG, scaled labels and probabilities."""

import nibabel as nib
import numpy as np
import pytest
from file_samples import save_series

from napari_coseg import InputError, as_scan, read_scan
from napari_coseg.scan.inputs import as_labels


@pytest.mark.parametrize("kind", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("labels", [(0, 1, 2), (0, 1, 2, 4), (0, 3, 41, 99), (1, 2, 7)])
def test_labels_that_nibabel_scaled_are_still_labels(tmp_path, kind, labels):
    values = np.random.default_rng(0).choice(labels, (5, 6, 7))
    image = nib.Nifti1Image(values.astype(float), np.eye(4))
    image.set_data_dtype(kind)
    nib.save(image, path := tmp_path / "labels.nii")
    assert np.array_equal(as_labels(path, read_scan(path), "The mask"), values)


def test_probabilities_are_labels_only_where_that_is_asked_for():
    soft, notes = np.linspace(0, 1, 30).reshape(5, 6), []
    with pytest.raises(InputError, match="fractions"):
        as_labels(soft, as_scan(soft), "The mask")
    assert np.array_equal(as_labels(soft, as_scan(soft), "It", notes, soft=True), soft > 0.5)
    assert "probabilities" in notes[0]


@pytest.mark.parametrize("name", ["liver", "partial_overlaps"])
def test_a_real_seg_lies_where_highdicom_puts_it(data, name):
    highdicom = pytest.importorskip("highdicom")
    scan, path = read_scan(data / "formats/dicom_seg/image"), f"formats/dicom_seg/mask/{name}.dcm"
    volume = highdicom.seg.segread(data / path).get_volume()
    theirs = (volume.array * np.arange(1, volume.array.shape[-1] + 1)).max(axis=-1)
    points = np.argwhere(theirs)
    places = volume.map_indices_to_reference(points) * (-1, -1, 1)
    index = np.rint(nib.affines.apply_affine(np.linalg.inv(scan.affine), places)).astype(int)
    for given in data / path, read_scan(data / path):
        ours = as_labels(given, scan, "The outline")
        assert np.count_nonzero(ours) == len(points)
        assert np.array_equal(ours[*index.T], theirs[*points.T])


def test_a_seg_of_another_series_is_refused(data, tmp_path):
    save_series(tmp_path / "other", np.ones((3, 8, 8), np.int16))
    with pytest.raises(InputError, match="do not lie on the scan's pixels"):
        as_labels(data / "formats/dicom_seg/mask/liver.dcm", read_scan(tmp_path / "other"), "It")
