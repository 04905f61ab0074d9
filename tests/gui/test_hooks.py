"""The manifest, the reader, the writer and the sample."""

from importlib.resources import files

import nibabel
import numpy as np
import pytest
import tifffile
from file_samples import save_ome_zarr
from gui_tools import layer_of, panels, phantoms, run, settle
from napari.layers import Labels
from npe2 import PluginManager, PluginManifest
from qtpy.QtWidgets import QInputDialog
from scipy.spatial.transform import Rotation

from napari_coseg import as_scan, read_scan
from napari_coseg.gui.hooks import layer_data


@pytest.fixture(autouse=True)
def _discovered():
    PluginManager.instance().discover()


def oblique_file(path, data):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("x", 7, degrees=True).as_matrix() @ np.diag([-4, 4, 4])
    nibabel.save(nibabel.Nifti1Image(data.transpose(1, 2, 0), affine[:, [1, 2, 0, 3]]), path)
    return path


def test_the_manifest_imports_and_leaves_tiff_alone():
    manifest = PluginManifest.from_file(files("napari_coseg") / "napari.yaml")
    manifest.validate_imports()
    (reader,) = manifest.contributions.readers
    assert not any("tif" in pattern for pattern in reader.filename_patterns)


def test_the_sample_is_named_as_synthetic(viewer):
    layers = viewer.open_sample("napari-coseg", "brain_phantom")
    assert [layer.name for layer in layers] == ["Synthetic patient", "Synthetic healthy"]
    treated, control = viewer.open_sample("napari-coseg", "cells")
    assert "treated" in treated.name.lower() and "control" in control.name.lower()


@pytest.mark.parametrize("one_slice", [False, True])
def test_a_permuted_oblique_file_opens_upright_and_saves_back(widget, viewer, tmp_path, one_slice):
    paths = [oblique_file(tmp_path / f"{n}.nii.gz", phantoms()[n].data) for n in range(2)]
    for path in paths:
        viewer.open(path, plugin="napari-coseg")
    assert viewer.layers[0].axis_labels == ("S→I", "A→P", "R→L")
    run(widget)
    widget.extent.value = one_slice
    run(widget)
    residual = layer_of(widget, 0, "residual")
    residual.save(str(tmp_path / "mask.nii.gz"), plugin="napari-coseg")
    source, mask = nibabel.load(paths[0]), nibabel.load(tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(mask.affine, source.affine, atol=1e-5)
    under = source.get_fdata()[mask.get_fdata() > 0]
    expected = widget.result.scans[0].data[widget.result.residual[0]]
    assert len(expected)
    np.testing.assert_array_equal(np.sort(under), np.sort(expected))
    (reopened,) = viewer.open(tmp_path / "mask.nii.gz", plugin="napari-coseg")
    assert isinstance(reopened, Labels)


def test_open_keeps_a_tiffs_calibration_and_asks_for_the_series(
    widget, viewer, tmp_path, monkeypatch
):
    with tifffile.TiffWriter(tmp_path / "cells.ome.tif") as file:
        for size in (0.2, 0.5):
            sizes = {"axes": "YX", "PhysicalSizeX": size, "PhysicalSizeY": size}
            file.write(np.arange(600, dtype="uint16").reshape(20, 30), metadata=sizes)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *asked: (asked[3][1], True))
    widget.open([tmp_path / "cells.ome.tif"])
    settle(widget)
    assert tuple(viewer.layers[0].scale) == (0.5, 0.5)
    assert widget.inputs[0].image.value is viewer.layers[0]


def test_a_truncated_file_is_explained(widget, tmp_path):
    path = oblique_file(tmp_path / "cut.nii.gz", phantoms().patient.data)
    path.write_bytes(path.read_bytes()[:900])
    widget.open([path])
    assert "truncated" in settle(widget)


def test_napari_still_opens_folders_and_saves_tiff_by_default(viewer, tmp_path):
    for number in range(2):
        tifffile.imwrite(tmp_path / f"{number}.tif", np.full((5, 6), number, "uint8"))
    (image,) = viewer.open(tmp_path, plugin=None)
    assert image.data.shape == (2, 5, 6)
    for layer in image, Labels(np.ones((5, 6), "uint8")):
        assert layer.save(str(tmp_path / "saved"))[0].endswith("saved.tif")


def test_a_pyramid_opens_with_all_its_levels(viewer, tmp_path):
    values = np.arange(2 * 32 * 48, dtype="uint16").reshape(1, 2, 1, 32, 48)
    scan = read_scan(save_ome_zarr(tmp_path / "a.zarr", values))
    first, second = (viewer.add_image(data, **settings) for data, settings, _ in layer_data(scan))
    assert first.multiscale and tuple(first.scale) == (0.5, 0.5)
    coarse = as_scan(second, level=1)
    assert np.array_equal(coarse.data, values[0, 1, 0, ::2, ::2])
    assert (coarse.spacing, coarse.unit) == ((1, 1), "µm")


def test_a_files_channels_go_together(widget, viewer, tmp_path):
    for name, scan in zip("ab", phantoms((64, 72))):
        both = np.stack([scan.data, scan.data[::-1]]).astype("float32")
        tifffile.imwrite(tmp_path / f"{name}.tif", both, imagej=True, metadata={"axes": "CYX"})
    widget.open([tmp_path / "a.tif", tmp_path / "b.tif"])
    settle(widget)
    run(widget)
    assert [(scan.name, len(scan.channels)) for scan in widget.result.scans] == [
        ("a [0]", 2),
        ("b [0]", 2),
    ]
    assert [names[:2] for names in panels(viewer)] == [["a [0]", "a [1]"], ["b [0]", "b [1]"]]
