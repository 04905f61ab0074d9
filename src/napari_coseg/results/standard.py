"""Findings in MNI space, and the transform that takes a scan there."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.atlas import maps
from napari_coseg.image.resampling import itk_image, moved
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_image

SPACE = "MNI152NLin2009aSym"
#: The 1 mm grid of FSL's MNI152 templates, which most lesion maps and atlases share.
MNI = Grid(
    (182, 218, 182),
    (1.0, 1.0, 1.0),
    np.array([[-1.0, 0, 0, 90], [0, 1, 0, -126], [0, 0, 1, -72], [0, 0, 0, 1]]),
    "mm",
)
_TO_LPS = np.diag([-1.0, -1, 1, 1])
# A rigid registration to the template, which is larger than most brains, is off by up to this.
_IN_PLACE_MM, _IN_PLACE_TURN = 8.0, np.radians(13)


def standard_space(result: CosegResult, image: int = 1) -> Scan:
    """A brain's findings, with any corrections, on the MNI 1 mm grid.

    The transform is the affine fit of the atlas. But a scan that was resampled onto that grid
    already, with its brain in place, keeps its voxels, so that it overlays its owner's other maps.

    Parameters
    ----------
    result
        From `cosegment`, `load_result` or `with_edits`, for a volume of a brain.
    image
        1 or 2.

    Returns
    -------
    Scan
        Of 0 and 1, by nearest neighbour. Its `metadata["to_mni"]` is the 4x4 matrix from the
        scan's RAS millimetres to MNI's.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> standard_space(cosegment(brain_phantom_pair((54, 64, 48)).patient)).shape
    (182, 218, 182)
    """
    import SimpleITK as sitk

    to_mni, index = _to_mni(result, image), image - 1
    grid = result.scans[index].grid.standard()  # with even slices
    found = np.ascontiguousarray(grid.take(result.findings[index]), np.uint8)
    moving = itk_image(found, to_mni @ grid.to_world)
    fixed = itk_image(np.zeros(MNI.shape, np.uint8), MNI.to_world)
    placed = sitk.Resample(moving, fixed, sitk.Transform(), sitk.sitkNearestNeighbor)
    data = sitk.GetArrayFromImage(placed)
    return Scan.on(MNI, data, name="findings in MNI space", metadata={"to_mni": to_mni})


def standard_files(result: CosegResult, image: int = 1) -> dict[str, bytes]:
    """The findings, and the transform with which ITK or ANTs brings other images along."""
    found, name = standard_space(result, image), f"{image}_mni.nii.gz"
    # ITK works in LPS, and maps a point of the fixed image (MNI) to one of the moving (the scan).
    back = _TO_LPS @ np.linalg.inv(found.metadata["to_mni"]) @ _TO_LPS
    parameters = " ".join(f"{each:.12g}" for each in (*back[:3, :3].flat, *back[:3, 3]))
    transform = (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    )
    return {name: encode_image(name, found.data, found), f"{image}_mni.tfm": transform.encode()}


def _to_mni(result: CosegResult, image: int) -> np.ndarray:
    if not 1 <= image <= len(result.case.scans):
        raise InputError(f"The result has no image {image}.")
    scan, to_atlas = result.scans[image - 1], result.to_atlas[image - 1]
    if to_atlas is None or scan.ndim != 3 or 1 in scan.shape:
        raise InputError(
            f"Image {image} has no place in MNI space: that takes a volume of a brain, in a "
            "search for lesions or change. If it is one, run it with anatomy set to brain."
        )
    if not scan.grid.is_oriented:
        raise InputError(
            f"Image {image} has no header that tells left from right, so it could land mirrored "
            "in MNI space. Give it as NIfTI or DICOM."
        )
    to_mni = to_atlas @ np.linalg.inv(scan.grid.to_world)
    to_mni[0] *= np.sign(np.linalg.det(to_mni))  # the atlas fits its mirror image as well
    own, standard = scan.grid.source.standard(), MNI.standard()
    if own.shape != standard.shape or not np.allclose(own.spacing, 1):
        return to_mni
    as_it_lies = standard.to_world @ np.linalg.inv(own.to_world)
    left = to_mni @ np.linalg.inv(as_it_lies)
    turn = Rotation.from_matrix(linalg.polar(left[:3, :3])[0]).magnitude()
    shift = np.linalg.norm(moved(left, maps.CENTRE) - maps.CENTRE)
    return as_it_lies if turn < _IN_PLACE_TURN and shift < _IN_PLACE_MM else to_mni
