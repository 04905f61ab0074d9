"""The frames of one DICOM file: where each lies, and its values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import pixels, uid
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue

from napari_coseg._base.errors import InputError

_TOWARDS = {"L": 0, "P": 1, "H": 2, "R": 3, "A": 4, "F": 5}  # rows of _LPS_DIRECTIONS
_LPS_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])
_IN_TIME = (
    *("FrameTime", "FrameTimeVector", "CineRate"),
    *("TimeSliceVector", "TimeSlotVector", "AngularViewVector"),  # nuclear medicine
)
_MOMENT = (  # what orders the images of one place, the surest first
    *("TemporalPositionIndex", "TemporalPositionIdentifier", "FrameReferenceTime"),
    *("AcquisitionNumber", "AcquisitionDate", "AcquisitionTime", "NominalCardiacTriggerDelayTime"),
    *("TriggerTime", "InstanceNumber", "DiffusionBValue", "InversionTime", "ContentTime"),
)
_PER_FRAME = (  # the functional groups that are read
    *("PlaneOrientationSequence", "PlanePositionSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "FrameContentSequence", "MREchoSequence"),
    *("MRImageFrameTypeSequence", "MRDiffusionSequence", "CardiacSynchronizationSequence"),
)
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_GE_IMAGE_TYPE = 0x0043102F  # 0 to 3: magnitude, phase, real, imaginary
_CENTIMETRES = 3
_ENCODINGS = {  # by whether the VR is implicit, and the byte order little-endian
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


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
        That of its first pixel, if known. Unless `placed`, only its differences mean anything.
    moment
        Sorts the frames of one place by time.
    contrast
        Labels that tell echoes and other kinds of image apart.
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
    moment: tuple[float, ...]
    contrast: tuple[str, ...]
    tile: tuple[slice, slice] = (slice(None), slice(None))
    placed: bool = True

    @property
    def is_cine(self) -> bool:
        return any(tag in self.header for tag in _IN_TIME)

    @property
    def plane(self) -> np.ndarray:
        """`axes`, or those of an axial slice."""
        return _LPS_DIRECTIONS[[1, 0]] if self.axes is None else self.axes

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.plane[1], self.plane[0])


def _numbers(place: pydicom.Dataset, keyword: str) -> list[float]:
    """Older scanners write decimal commas, times with colons, and words for missing numbers."""
    if (
        element := place.get_item(keyword, keep_deferred=True) if keyword in place else None
    ) is None:
        return []
    if isinstance(element.value, bytes) and dictionary_VR(keyword) in ("DS", "IS"):
        text = element.value.decode("latin-1")
    else:
        text = "\\".join(words(place, keyword))
    text = text.replace(",", ".").replace(":", "")
    return [float(number) for number in _NUMBER.findall(text)]


def number_in(place: pydicom.Dataset, keyword: str, default: float = 0.0) -> float:
    return next(iter(_numbers(place, keyword)), default)


def words(place: pydicom.Dataset, keyword: str) -> tuple[str, ...]:
    value = place.get(keyword)
    many = isinstance(value, list | MultiValue)
    return () if value is None else tuple(map(str, value if many else [value]))


def read_header(path: Path) -> pydicom.Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def read_frames(path: Path, header: pydicom.Dataset) -> list[Frame]:
    """Files without an image, such as indexes, reports and spectra, have none."""
    if "Rows" not in header or "BitsAllocated" not in header:
        meta = getattr(header, "file_meta", pydicom.Dataset())
        kind = header.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID")
        if not kind or "Image Storage" in kind.name or not header:
            raise ValueError("it ends before its pixels")
        return []
    count = int(number_in(header, "NumberOfFrames")) or 1
    return [_frame(path, header, number) for number in range(count)]


def _frame(path: Path, header: pydicom.Dataset, number: int) -> Frame:
    groups = [
        *(header.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1],
        *(header.get("SharedFunctionalGroupsSequence") or []),
    ]
    # Enhanced files keep for each frame what classic ones keep at the top, and SPECT by detector.
    places = [item for group in groups for name in _PER_FRAME for item in group.get(name) or []]
    places.append(header)
    if "SliceVector" in header or "RECON" in "".join(words(header, "ImageType")[2:3]):
        places += (header.get("DetectorInformationSequence") or [])[:1]

    def find(*keywords: str, count: int = 1) -> list[float]:
        found = (_numbers(place, keyword) for keyword in keywords for place in places)
        return next((each[:count] for each in found if len(each) >= count), [])

    def vector(keyword: str) -> list[float]:
        """Nuclear medicine lists a value for each frame."""
        return np.ravel(header.get(keyword) or [])[number : number + 1].tolist()

    cosines = np.array(find("ImageOrientationPatient", "ImageOrientation", count=6) or [0.0] * 6)
    axes = cosines.reshape(2, 3)[::-1] if cosines[:3].any() and cosines[3:].any() else None
    spacing = find(*_SPACINGS, count=2) or find(*_SPACINGS) * 2 or _ultrasound_spacing(header)
    gap = next(filter(None, find("SpacingBetweenSlices") + find("SliceThickness")), 1.0)
    corner = find("ImagePositionPatient", "ImagePosition", count=3)
    kinds = (words(place, name) for name in ("FrameType", "ImageType") for place in places)
    ge_type = header.get(_GE_IMAGE_TYPE) if "GE" in str(header.get("Manufacturer")) else None
    frame = Frame(
        path,
        header,
        number,
        (header.Rows, header.Columns),
        _named_axes(header) if axes is None else axes,
        (spacing[0], spacing[1]) if spacing and min(spacing) > 0 else None,
        np.array(corner) if corner and axes is not None else None,
        abs(gap),
        (sum(find("RescaleSlope")) or 1.0, sum(find("RescaleIntercept"))),
        (*(sum(find(keyword)) for keyword in _MOMENT), number),
        (
            "".join(f"TE {each:.4g}" for each in find("EffectiveEchoTime", "EchoTime")),
            " ".join(next(filter(None, kinds), ())[2:]),
            " ".join(word for place in places for word in words(place, "ComplexImageComponent")),
            f"type {ge_type.value!r}" if ge_type else "",
            "".join(f"detector {each}" for each in vector("DetectorVector")),
            "".join(f"energy window {each}" for each in vector("EnergyWindowVector")),
        ),
    )
    slices = vector("SliceVector")
    if frame.position is None or groups or (frame.is_cine and not slices):
        return frame
    # The one position is that of the first frame.
    offsets = _numbers(header, "GridFrameOffsetVector")
    offset = (
        offsets[number] - offsets[0] if offsets else (slices[0] - 1 if slices else number) * gap
    )
    return replace(frame, position=frame.position + offset * frame.normal)


def _ultrasound_spacing(header: pydicom.Dataset) -> list[float]:
    """That of the regions that show tissue, if they agree. Others plot velocity or time."""
    sizes = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if {region.get(f"PhysicalUnits{axis}Direction") for axis in "XY"} == {_CENTIMETRES}
    }
    return list(sizes.pop()) if len(sizes) == 1 else []


def _named_axes(header: pydicom.Dataset) -> np.ndarray | None:
    """Radiographs give their orientation as letters."""
    letters = [word[:1] for word in words(header, "PatientOrientation")]
    if len(letters) != 2 or not set(letters) <= _TOWARDS.keys():
        return None
    axes = _LPS_DIRECTIONS[[_TOWARDS[letter] for letter in letters[::-1]]]
    return None if axes[0] @ axes[1] else axes


def read_pixels(path: Path) -> np.ndarray:
    """`(frames, rows, columns[, 3])`, with higher values brighter, before rescaling."""
    file = pydicom.dcmread(path, force=True)
    if not file.file_meta.get("TransferSyntaxUID"):
        file.file_meta.TransferSyntaxUID = _ENCODINGS[file.original_encoding]  # type: ignore[index]
    syntax = file.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise NotImplementedError(syntax.name)
    implied = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    implied |= {"BitsStored": file.BitsAllocated, "PixelRepresentation": 0}
    for keyword, value in implied.items():
        setattr(file, keyword, file.get(keyword) or value)
    file.NumberOfFrames = count = int(number_in(file, "NumberOfFrames")) or 1
    try:
        values = file.pixel_array
    except RuntimeError:
        raise InputError(
            f"No decoder can unpack {path.name} ({syntax.name}). It is truncated, or uses a rare "
            "variant of that compression. Export it again, uncompressed."
        ) from None
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    values = values if count > 1 else values[np.newaxis]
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
