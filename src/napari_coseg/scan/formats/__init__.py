"""One module for each file format. Each imports its library, so load only the one needed."""

import os
from collections.abc import Iterator
from pathlib import Path

NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img", ".img.gz", ".mgz", ".mgh")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
TIFF_SUFFIXES = (".ome.tiff", ".ome.tif", ".tiff", ".tif")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SUFFIXES = NIFTI_SUFFIXES + ITK_SUFFIXES + TIFF_SUFFIXES + PICTURE_SUFFIXES + DICOM_SUFFIXES


def has_suffix(path: str | os.PathLike[str], suffixes: tuple[str, ...]) -> bool:
    return os.fspath(path).lower().endswith(suffixes)


def stem(path: Path) -> str:
    """The name without its image suffix."""
    suffix = next((suffix for suffix in SUFFIXES if has_suffix(path, (suffix,))), "")
    return path.name[: len(path.name) - len(suffix)] or path.name


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, which often has no suffix."""
    if has_suffix(path, DICOM_SUFFIXES):
        return True
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def dicom_files(path: Path) -> Iterator[Path]:
    """The file itself, or the DICOM files anywhere in the folder."""
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        if file.is_file() and is_dicom(file):
            yield file
