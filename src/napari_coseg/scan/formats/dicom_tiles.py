"""Volumes that a scanner has tiled into one DICOM picture."""

from __future__ import annotations

import math
import struct
import warnings
from dataclasses import replace

import numpy as np
from pydicom.values import convert_SQ

from napari_coseg._base.errors import InputError
from napari_coseg.scan.formats.dicom_frames import Frame, words

_UIH_TILES = 0x0065, 0x51, "Image Private Header"


def untiled(frame: Frame) -> list[Frame]:
    """The slices in a Siemens mosaic or a United Imaging grid; any other frame as it is."""
    kind = words(frame.header, "ImageType")
    if "MOSAIC" not in kind and "VFRAME" not in kind:
        return [frame]
    positions = _siemens_positions(frame) if "MOSAIC" in kind else _uih_positions(frame)
    if not positions:
        raise InputError(
            f"{frame.path.name} holds a volume as tiles of one picture, but their layout has been "
            "removed, perhaps by an anonymiser. Export it again with its private tags, or as NIfTI."
        )
    across = math.ceil(math.sqrt(len(positions)))
    down = across if "MOSAIC" in kind else math.ceil(len(positions) / across)
    rows, columns = frame.shape[0] // down, frame.shape[1] // across
    tiles = []
    for number, position in enumerate(positions):
        top, left = number // across * rows, number % across * columns
        tile = slice(top, top + rows), slice(left, left + columns)
        tiles.append(replace(frame, shape=(rows, columns), position=position, tile=tile))
    return tiles


def _siemens_positions(mosaic: Frame) -> list[np.ndarray]:
    """Siemens places the whole picture as if it were the first slice, with the same middle."""
    with warnings.catch_warnings(action="ignore"):  # nibabel calls all its DICOM code experimental
        from nibabel.nicom import csareader

    try:
        private = csareader.get_csa_header(mosaic.header)
    except (csareader.CSAError, struct.error, TypeError):
        return []
    count = private and csareader.get_n_mosaic(private)
    if not count or mosaic.position is None or mosaic.spacing is None:
        return []
    tile = np.floor_divide(mosaic.shape, math.ceil(math.sqrt(count)))
    first = mosaic.position + ((mosaic.shape - tile) / 2 * mosaic.spacing) @ mosaic.plane
    towards = np.sign(mosaic.normal @ csareader.get_slice_normal(private)) * mosaic.normal
    return [first + number * mosaic.thickness * towards for number in range(count)]


def _uih_positions(grid: Frame) -> list[np.ndarray]:
    try:
        element = grid.header.get_private_item(*_UIH_TILES)
    except KeyError:
        return []
    tiles = element.value
    if element.VR == "UN":  # implicit VR does not say that it is a sequence
        tiles = convert_SQ(tiles, is_implicit_VR=True, is_little_endian=True)
    if not all("ImagePositionPatient" in tile for tile in tiles):
        return []
    return [np.array(tile.ImagePositionPatient, float) for tile in tiles]
