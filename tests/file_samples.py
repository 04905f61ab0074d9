"""Small files and results for the tests of files, commands and cohorts."""

import nibabel as nib
import numpy as np
import pydicom
from nibabel.affines import apply_affine
from pydicom import uid
from scipy.spatial.transform import Rotation

from napari_coseg import CosegOptions, CosegResult, as_scan, brain_phantom_pair, write_image
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.histograms import Histograms

PATIENT = {"PatientName": "Quibble^Zelda", "PatientID": "ID774411", "PatientBirthDate": "19570321"}


def random_affine(rng):
    """Oblique, anisotropic, with its axes in any order and direction."""
    affine = np.eye(4)
    turn = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix()
    steps = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3) * rng.uniform(0.5, 3, 3)
    affine[:3] = np.c_[turn @ steps, rng.uniform(-80, 80, 3)]
    return affine


def save_nifti(path, data, affine=None):
    image = nib.Nifti1Image(data, np.eye(4) if affine is None else affine, dtype=data.dtype)
    image.header["descrip"] = PATIENT["PatientName"]
    image.header["db_name"] = PATIENT["PatientID"]
    image.header.extensions.append(nib.nifti1.Nifti1Extension(6, b"born 19570321"))
    image.to_filename(path)
    return path


def save_dicom(path, plane, position=(0, 0, 0), compression=None, **tags):
    """One slice with rows 0.5 mm apart and columns 0.75 mm apart."""
    file = pydicom.Dataset()
    file.update(PATIENT | {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"})
    file.update({"SeriesInstanceUID": "1.2.3", "SeriesNumber": 1, "PixelSpacing": [0.5, 0.75]})
    file.ImagePositionPatient = [round(float(value), 4) for value in position]
    file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    file.set_pixel_data(
        plane, "RGB" if plane.dtype == np.uint8 else "MONOCHROME2", plane.itemsize * 8
    )
    file.update(tags)
    if compression:
        file.compress(compression)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, volume, heights=None, **tags):
    """With names and instance numbers that say nothing about the order."""
    heights = 2.0 * np.arange(len(volume)) if heights is None else heights
    names = np.random.default_rng(0).permutation(len(volume)).tolist()
    for plane, height, name in zip(volume, heights, names):
        save_dicom(folder / f"IM{name}", plane, (10, -20, height), InstanceNumber=name, **tags)
    return folder


def save_ome_zarr(path, values, levels=2, version="0.4", shape=None):
    """TCZYX values with pixels of 0.5 µm; or, for a `shape`, ones that take no room."""
    import zarr

    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for level in range(levels):
        step = 2**level
        if shape is None:
            group.create_array(str(level), data=values[..., ::step, ::step].copy())
        else:
            size = (1, 1, 1, shape[0] // step, shape[1] // step)
            chunks = (1, 1, 1, 2048, 2048)
            group.create_array(str(level), shape=size, chunks=chunks, dtype="u1", fill_value=1)
        scale = {"type": "scale", "scale": [1, 1, 2, 0.5 * step, 0.5 * step]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale]})
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    described = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update(described if version == "0.4" else {"ome": described})
    return path


def values_at(scan, points):
    """The scan's values at RAS points, which must be centres of its pixels."""
    index = apply_affine(np.linalg.inv(scan.affine), points)
    np.testing.assert_allclose(index, index.round(), atol=0.02)
    assert index.round().min() >= 0
    return scan.channels[:, *index.round().astype(int).T[: scan.ndim]]


def result_of(image1, image2, threshold=0.5, **fields):
    """A result whose residual is whatever passes `threshold`, made without the solver."""
    scans = as_scan(image1), as_scan(image2)
    residual = tuple(scan.channels[0] > threshold for scan in scans)
    defaults = {
        "foreground": tuple(~each for each in residual),
        "residual": residual,
        "inconsistent": residual,
        "masks": tuple(np.ones(scan.shape, bool) for scan in scans),
        "options": CosegOptions(),
        "histograms": Histograms("Intensity", np.arange(3.0), np.ones((2, 3)), np.ones((2, 3))),
    }
    return CosegResult(
        case=Case(tuple(map(Subject, scans))), energy=2.0, lower_bound=1.0, **defaults | fields
    )


def save_phantoms(folder, shape=(30, 36, 27)):
    pair = brain_phantom_pair(shape)
    patient = write_image(folder / "patient.nii.gz", pair.patient.data, pair.patient)
    healthy = write_image(folder / "healthy.nii.gz", pair.healthy.data, pair.healthy)
    return patient, healthy, pair.lesion
