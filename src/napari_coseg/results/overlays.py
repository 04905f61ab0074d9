"""The pictures of a result: the overlay, and the curve of automatic lambda."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.summary import counted_text
from napari_coseg.image.shapes import bounding_box
from napari_coseg.results.plots import encode_plot, new_axes
from napari_coseg.results.privacy import without_face
from napari_coseg.results.regions import Regions
from napari_coseg.results.tables import plain_unit
from napari_coseg.scan.formats.picture import encode
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import directions, upright, view_scan

# From the colour-blind-safe palette of Okabe and Ito.
_ORANGE, _SKY, _GREY = (230, 159, 0), (86, 180, 233), (170, 170, 170)
_PANEL, _MARGIN = 480, 30


def overlay_png(result: CosegResult, regions: Regions) -> bytes:
    """Each scan, upright, cut through its largest region. It shows no name and no face."""
    scans, words = result.case.scans, result.words
    sheet = Image.new("RGB", (len(scans) * _PANEL, _PANEL + 2 * _MARGIN))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for i, scan in enumerate(scans):
        rows = [row for row in regions if row.image == i + 1]
        focus = regions.labels[i] == rows[0].number if rows else result.masks[i]
        plane = _plane_through(focus, scan)
        masks = (regions.labels[i], result.inconsistent[i], result.masks[i])
        may_be_head = not scan.rgb or result.to_atlas[i] is not None
        panel = _panel(plane, may_be_head, *(plane.grid.take(mask, scan.grid) for mask in masks))
        left = i * _PANEL + (_PANEL - panel.width) // 2
        sheet.paste(panel, (left, _MARGIN + (_PANEL - panel.height) // 2))
        found = counted_text(len(rows), words.findings[i], sum(row.size for row in rows), scan)
        title = plain_unit(f"{words.scans[i]}: {found}")  # the font lacks "³"
        draw.text(((i + 0.5) * _PANEL, _MARGIN / 2), title, "white", font, "mm")
        for side, x in zip("".join(directions(plane)[-1:])[::2], (12, _PANEL - 12)):
            draw.text((i * _PANEL + x, _MARGIN + _PANEL / 2), side, "white", font, "mm")
    legend = ("found", _ORANGE), ("inconsistent", _SKY), ("analysed area", _GREY)
    for column, (text, colour) in enumerate(legend):
        x, y = sheet.width // 2 - 200 + 140 * column, _PANEL + 1.5 * _MARGIN
        draw.rectangle((x, y - 5, x + 10, y + 5), colour)
        draw.text((x + 16, y), text, "white", font, "lm")
    return encode(np.asarray(sheet))


def _plane_through(focus: np.ndarray, scan: Scan) -> Scan:
    """The upright slice that holds most of `focus`: axial, unless the scan is one other slice."""
    shown = upright(scan)
    if scan.ndim == 2:
        return shown
    if 1 in shown.shape:
        return view_scan(shown, (*[slice(None)] * shown.shape.index(1), 0))
    areas = np.count_nonzero(shown.grid.take(focus, scan.grid), axis=(1, 2))
    widest = np.flatnonzero(areas == areas.max())
    return view_scan(shown, (int(widest[len(widest) // 2]),))


def _panel(
    plane: Scan, may_be_head: bool, labels: np.ndarray, open_: np.ndarray, mask: np.ndarray
) -> Image.Image:
    box = bounding_box(mask | (labels > 0), margin=max(plane.shape) // 10)
    picture = _as_rgb(replace(plane, data=plane.channels[:, *box], channel_axis=0), mask[box])
    if may_be_head:
        picture = picture * without_face(np.uint8(1), mask, plane)[*box, np.newaxis]
    extent = np.multiply(picture.shape[:2], plane.spacing)
    height, width = np.maximum(np.rint(extent / extent.max() * (_PANEL - 48)), 1).astype(int)
    canvas = np.array(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))

    def fitted(values: np.ndarray) -> np.ndarray:
        image = Image.fromarray(values[box].astype(np.int32))
        return np.asarray(image.resize((width, height), Image.Resampling.NEAREST))

    labels, analysed = fitted(labels), fitted(mask) > 0
    canvas[analysed & ~ndimage.binary_erosion(analysed, border_value=1)] = _GREY
    for where, colour, opacity in (
        ((fitted(open_) > 0) & (labels == 0), _SKY, 0.35),
        (labels > 0, _ORANGE, 0.3),
        ((labels > 0) & (ndimage.morphological_gradient(labels, size=5) > 0), _ORANGE, 1.0),
    ):
        canvas[where] = (1 - opacity) * canvas[where] + opacity * np.array(colour)
    return Image.fromarray(canvas)


def _as_rgb(plane: Scan, mask: np.ndarray) -> np.ndarray:
    """A photograph in its colours; otherwise the first channel in grey."""
    values = np.moveaxis(plane.data[: 3 if plane.rgb else 1], 0, -1)
    if values.shape[-1] == 3 and values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    values = values.astype(float)
    finite = np.isfinite(values[..., 0])
    inside, outside = values[mask & finite], values[~mask & finite]
    low, high = np.percentile(inside, (0.5, 99.8)) if inside.size else (0.0, 1.0)
    if outside.size and (air := np.median(outside)) < np.median(inside if inside.size else 0):
        low = max(air, low - 0.15 * (high - low))  # black, unless that flattens soft tissue in CT
    high += 0.1 * (high - low)
    shades = np.nan_to_num((values - low) / (high - low or 1.0)).clip(0, 1) * 255
    return np.ascontiguousarray(np.broadcast_to(shades, (*mask.shape, 3)), np.uint8)


def lambda_curve_png(curve: Sequence[tuple[float, float]]) -> bytes:
    """Mutual information against lambda on a log axis, with the best one marked."""
    lambdas, scores = np.array(curve, float).T
    best = int(scores.argmax())
    title = f"Mutual information of the two foregrounds: best at lambda = {lambdas[best]:.3g}"
    axes = new_axes(title=title, xlabel="lambda", xscale="log")
    axes.plot(lambdas, scores, ".-", lambdas[best], scores[best], "o")
    return encode_plot(axes)
