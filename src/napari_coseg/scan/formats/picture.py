"""PNG, JPEG and BMP, through Pillow."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from napari_coseg._base.errors import TooLargeError
from napari_coseg.scan.formats import Request
from napari_coseg.scan.grid import Header
from napari_coseg.scan.scan import Scan


def read(path: Path, request: Request) -> list[Scan]:
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:
        raise TooLargeError(
            f"{path.name} has more pixels than its format's reader takes. Save it as TIFF."
        ) from None
    with image:
        mode = {"LA": "L", "1": "L", "CMYK": "RGB", "YCbCr": "RGB"}.get(image.mode)
        if image.mode == "P" and not request.labels:
            mode = "RGBA" if "transparency" in image.info else "RGB"
        deep_colour = image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B")
        data = np.array(image.convert(mode) if mode else image)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    if deep_colour:  # of which Pillow keeps only the upper 8 bits
        from imagecodecs import png_decode

        data = png_decode(path.read_bytes())
    rgb = data.ndim == 3
    scan = Scan(data, channel_axis=-1 if rgb else None, rgb=rgb)
    return [scan if request.literal else as_shown(scan, orientation)]


def as_shown(scan: Scan, orientation: int | None) -> Scan:
    """A picture, with any colours last, turned as its EXIF orientation says."""
    if orientation is None or orientation not in range(2, 9):
        return scan
    swapped = orientation > 4
    flipped = [(1,), (0, 1), (0,), (), (1,), (0, 1), (0,)][orientation - 2]
    data = np.flip(scan.data.swapaxes(0, 1) if swapped else scan.data, flipped).copy()
    note = (
        "It is rotated or mirrored as its EXIF orientation says, as photo viewers show it. Masks "
        "and strokes must be drawn on that view."
    )
    shown = replace(scan, data=data, spacing=scan.spacing[:: -1 if swapped else 1], notes=(note,))
    header = Header(turned=flipped if swapped else None)
    return replace(shown, grid=replace(shown.grid, header=header))


def count_values(path: Path) -> int:
    with Image.open(path) as image:
        return image.width * image.height * len(image.getbands())


def encode(values: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, "PNG")
    return buffer.getvalue()
