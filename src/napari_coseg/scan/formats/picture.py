"""PNG, JPEG and BMP, through Pillow."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image

from napari_coseg.scan.scan import Scan


def read(path: Path, palette: bool) -> Scan:
    with Image.open(path) as image:
        mode = {"LA": "L", "1": "L", "CMYK": "RGB", "YCbCr": "RGB"}.get(image.mode)
        if image.mode == "P" and palette:
            mode = "RGBA" if "transparency" in image.info else "RGB"
        deep_colour = image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B")
        data = np.array(image.convert(mode) if mode else image)
    if deep_colour:  # of which Pillow keeps only the upper 8 bits
        from imagecodecs import png_decode

        data = png_decode(path.read_bytes())
    rgb = data.ndim == 3
    return Scan(data, channel_axis=-1 if rgb else None, rgb=rgb)


def count_values(path: Path) -> int:
    with Image.open(path) as image:
        return image.width * image.height * len(image.getbands())


def encode(values: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, "PNG")
    return buffer.getvalue()
