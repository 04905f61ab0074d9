"""The frames of one DICOM file: where each lies, and its values."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import pixels, uid

_TOWARDS = {"L": 0, "P": 1, "H": 2, "R": 3, "A": 4, "F": 5}  # rows of _LPS_DIRECTIONS
_LPS_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])
_FRAME_TIME_TAGS = ("FrameTime", "FrameTimeVector", "CineRate")


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. Vectors are in LPS millimetres.

    Attributes
    ----------
    number, tile
        Which frame of its file it is, and which part of that frame if the file is a mosaic.
    axes
        The unit steps from one row to the next and from one column to the next, if known.
    spacing
        The distances between rows and between columns, if known.
    position
        That of its first pixel, if known.
    """

    path: Path
    header: pydicom.Dataset = field(repr=False)
    number: int
    shape: tuple[int, int]
    axes: np.ndarray | None
    spacing: tuple[float, float] | None
    position: np.ndarray | None
    thickness: float
    rescale: tuple[float, float]
    tile: tuple[slice, slice] = (slice(None), slice(None))

    @property
    def is_cine(self) -> bool:
        return any(tag in self.header for tag in _FRAME_TIME_TAGS)


def read_frames(path: Path) -> list[Frame]:
    """From the header alone. Files without an image, such as indexes and reports, have none."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header or "BitsAllocated" not in header:
        kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        if not kind or "Image Storage" in kind.name or header.get("Rows"):
            raise ValueError(f"{path.name} ends before its pixels")
        return []
    frames = [_frame(path, header, n) for n in range(int(header.get("NumberOfFrames") or 1))]
    return _mosaic_tiles(frames[0]) if "MOSAIC" in (header.get("ImageType") or ()) else frames


def _frame(path: Path, header: pydicom.Dataset, number: int) -> Frame:
    groups = [
        *(header.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1],
        *(header.get("SharedFunctionalGroupsSequence") or []),
    ]

    def find(sequence: str, *keywords: str, default: Any = None) -> Any:
        """Enhanced files keep for each frame what classic ones keep at the top."""
        places = [*(item for group in groups for item in group.get(sequence) or []), header]
        values = (place.get(keyword) for keyword in keywords for place in places)
        return next((np.array(v, float) for v in values if v not in (None, "")), default)

    cosines = find("PlaneOrientationSequence", "ImageOrientationPatient", default=np.zeros(6))
    axes = cosines.reshape(2, 3)[::-1] if cosines[:3].any() and cosines[3:].any() else None
    spacing = find(
        "PixelMeasuresSequence", "PixelSpacing", "ImagerPixelSpacing", default=np.zeros(2)
    )
    gap = float(find("PixelMeasuresSequence", "SpacingBetweenSlices", "SliceThickness", default=0))
    position = None if axes is None else find("PlanePositionSequence", "ImagePositionPatient")
    frame = Frame(
        path,
        header,
        number,
        (header.Rows, header.Columns),
        _named_axes(header) if axes is None else axes,
        (float(spacing[0]), float(spacing[1])) if (spacing > 0).all() else None,
        position,
        abs(gap) or 1.0,
        (
            float(find("PixelValueTransformationSequence", "RescaleSlope", default=1)) or 1.0,
            float(find("PixelValueTransformationSequence", "RescaleIntercept", default=0)),
        ),
    )
    if position is None or groups or not number or frame.is_cine:
        return frame
    offsets = header.get("GridFrameOffsetVector")  # the one position is that of the first frame
    offset = float(offsets[number]) - float(offsets[0]) if offsets else number * (gap or 1.0)
    return replace(frame, position=position + offset * normal(frame))


def _named_axes(header: pydicom.Dataset) -> np.ndarray | None:
    """Radiographs give their orientation as letters."""
    letters = [str(word)[:1] for word in header.get("PatientOrientation") or ()]
    if len(letters) != 2 or not set(letters) <= _TOWARDS.keys():
        return None
    axes = _LPS_DIRECTIONS[[_TOWARDS[letter] for letter in letters[::-1]]]
    return None if axes[0] @ axes[1] else axes


def plane_axes(frame: Frame) -> np.ndarray:
    return _LPS_DIRECTIONS[[1, 0]] if frame.axes is None else frame.axes


def normal(frame: Frame) -> np.ndarray:
    down, across = plane_axes(frame)
    return np.cross(across, down)


def _mosaic_tiles(mosaic: Frame) -> list[Frame]:
    """Siemens tiles a volume's slices into one picture, and places that like a slice."""
    with warnings.catch_warnings(action="ignore"):  # nibabel calls all its DICOM code experimental
        from nibabel.nicom import csareader

    private = csareader.get_csa_header(mosaic.header)
    count = private and csareader.get_n_mosaic(private)
    if not count or mosaic.position is None or mosaic.spacing is None:
        raise ValueError("it is a mosaic whose layout has been removed, perhaps by an anonymiser")
    side = math.ceil(math.sqrt(count))
    rows, columns = (length // side for length in mosaic.shape)
    margins = np.subtract(mosaic.shape, (rows, columns)) / 2 * mosaic.spacing
    first = mosaic.position + margins @ plane_axes(mosaic)
    towards = np.sign(normal(mosaic) @ csareader.get_slice_normal(private)) * normal(mosaic)
    tiles = []
    for number in range(count):
        top, left = number // side * rows, number % side * columns
        tile = slice(top, top + rows), slice(left, left + columns)
        position = first + number * mosaic.thickness * towards
        tiles.append(replace(mosaic, shape=(rows, columns), position=position, tile=tile))
    return tiles


def read_pixels(path: Path) -> np.ndarray:
    """`(frames, rows, columns[, 3])`, with higher values brighter, before rescaling."""
    file = pydicom.dcmread(path, force=True)
    file.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    values = file.pixel_array
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    values = values if int(file.get("NumberOfFrames") or 1) > 1 else values[np.newaxis]
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(values, file)
    if file.get("ModalityLUTSequence"):
        values = pixels.apply_modality_lut(values, file)
    if file.PhotometricInterpretation == "MONOCHROME1":
        return ~values if values.dtype.kind == "i" else 2**file.BitsStored - 1 - values
    return values


def rescaled(frame: Frame, stored: np.ndarray) -> np.ndarray:
    """The frame's values in their real units, as small integers where they are whole."""
    values = stored[frame.number][frame.tile]
    slope, intercept = frame.rescale
    if (slope, intercept) == (1, 0) or values.ndim > 2:
        return values
    real = values * slope + intercept
    whole = slope.is_integer() and intercept.is_integer() and values.dtype.kind in "iu"
    return real.astype(np.int16 if whole and np.abs(real).max() < 2**15 else np.float32)
