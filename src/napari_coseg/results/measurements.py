"""What is measured of each region: the rows of regions.csv, and a layer's features."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.standardise import is_grey
from napari_coseg.image.atlas.maps import STEP, atlas_map
from napari_coseg.results.images import is_blank
from napari_coseg.results.location import locations
from napari_coseg.results.masks import compact_score
from napari_coseg.results.regions import Regions
from napari_coseg.results.tables import filled_columns, plain_unit, rows_csv
from napari_coseg.scan.channel_names import channel_names
from napari_coseg.scan.scan import Scan

FIRST_COLUMNS = (
    *("image", "region", "pixels", "size", "unit"),
    *("centre_x", "centre_y", "centre_z", "mean_intensity"),
)

_BOTH_SIDES = 0.2  # of a region's pixels, on its lesser side
_FEW_POINTS = 200  # below this, comparing all pairs is quicker than a convex hull


def region_columns(result: CosegResult, regions: Regions, image: int = 1) -> dict[str, list[Any]]:
    """One image's part of regions.csv, for a DataFrame or a labels layer's `features`.

    Parameters
    ----------
    result
        From `cosegment`, `load_result` or `with_edits`.
    regions
        From `find_regions(result)`.
    image
        1 or 2.

    Returns
    -------
    dict
        A list for each column. "index" holds the regions' values in `regions.labels`.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment, find_regions
    >>> result = cosegment(*brain_phantom_pair((96, 112))[:2])
    >>> region_columns(result, find_regions(result))["longest_diameter"][0] > 10
    True
    """
    rows = region_rows(result, regions, image)
    columns = {name: [row[name] for row in rows] for name in filled_columns(FIRST_COLUMNS, rows)}
    return {"index": list(columns["region"]), **columns}


def regions_csv(result: CosegResult, regions: Regions) -> bytes:
    rows = [row for image in (1, 2) for row in region_rows(result, regions, image)]
    return rows_csv(FIRST_COLUMNS, rows)


def region_rows(result: CosegResult, regions: Regions, image: int) -> list[dict[str, Any]]:
    """The same columns for every region; NaN or "" where one does not apply."""
    from skimage.measure import regionprops

    index, scan = image - 1, result.scans[image - 1]
    listed = [region for region in regions if region.image == image]
    if not (new := [region for region in listed if region not in regions.measured]):
        return [dict(regions.measured[region]) for region in listed]
    shapes = {each.label: each for each in regionprops(regions.labels[index], cache=False)}
    steps = scan.grid.to_world[:3, : scan.ndim]
    names, brain = (
        ["intensity"] if is_grey(scan) else channel_names(scan),
        _brain_size(result, index),
    )
    rightwards = rightwards_of(result.to_atlas[index], scan)
    anatomy = result.to_atlas[index], result.automatic.masks[index]
    places = locations(regions.labels[index], scan, *anatomy, result.automatic.findings[index])
    for region in new:
        points = shapes[region.number].coords
        where = tuple(points.T)
        score = None if result.score is None else compact_score(result.score[index][where])
        means = [math.nan] * len(names) if is_blank(scan) else region.means
        first = (image, region.number, region.pixels, region.size, plain_unit(region.unit))
        row = dict(zip(FIRST_COLUMNS, (*first, *(*region.centre, math.nan)[:3], np.mean(means))))
        row |= {
            "finding": result.words.findings[index].split()[0],  # "new", "vanished", "lesion"
            "ml": region.size / 1000 if region.unit == "mm³" else math.nan,
            **_shape(points, steps, region.size),
            "touches_border": _touches_border(shapes[region.number].slice, scan.shape),
            "score": math.nan if score is None else round(float(score.mean()), 3),
            "side": "" if rightwards is None else side_of(points, rightwards),
            "location": places.get(region.number, ""),
            "share_of_brain": region.size / brain,
        }
        for name, mean, channel in zip(names, means, scan.channels):
            values = channel[where].astype(float)
            values = values[np.isfinite(values)] if not math.isnan(mean) else np.array([mean])
            row[f"mean_{name}"] = mean
            row[f"max_{name}"], row[f"integrated_{name}"] = values.max(), values.sum()
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in row.items()}
        regions.measured[region] = plain
    return [dict(regions.measured[region]) for region in listed]


def _shape(points: np.ndarray, steps: np.ndarray, size: float) -> dict[str, float]:
    """`steps` takes indices to lengths, so that thick and sheared slices measure right."""
    ndim = points.shape[1]
    diameter = longest_diameter(points, steps)
    centred = points - points.mean(axis=0)
    spread = centred.T @ centred / len(points) + np.eye(ndim) / 12  # a pixel has its own extent
    variances = np.linalg.eigvalsh(steps @ spread @ steps.T)[-ndim:]
    as_ball = (size * (4, 6)[ndim - 2] / math.pi) ** (1 / ndim)
    return {
        "longest_diameter": diameter,
        "elongation": math.sqrt(variances[-1] / variances[0]),
        "roundness": min(as_ball / diameter, 1.0),
    }


def longest_diameter(points: np.ndarray, steps: np.ndarray) -> float:
    """Between the centres of pixels' faces, like scikit-image's Feret diameter.

    That one fails on a region within one slice, and takes seconds on a tumour.
    """
    new_row = (points[1:, :-1] != points[:-1, :-1]).any(axis=1)
    ends = points[np.r_[True, new_row] | np.r_[new_row, True]]
    halves = np.eye(points.shape[1]) / 2
    outline = np.concatenate([ends + half for half in (*halves, *-halves)])
    if len(outline) > _FEW_POINTS:
        outline = outline[ConvexHull(outline).vertices]
    return float(pdist(outline @ steps.T).max())


def _touches_border(box: tuple[slice, ...], shape: tuple[int, ...]) -> bool:
    return any(n > 1 and (side.start == 0 or side.stop == n) for side, n in zip(box, shape))


def rightwards_of(to_atlas: np.ndarray | None, scan: Scan) -> np.ndarray | None:
    """From an index to its distance right of the midline. Only the header knows which is right."""
    if to_atlas is None or not scan.grid.is_oriented:
        return None
    return to_atlas[0] * np.sign((to_atlas @ np.linalg.inv(scan.grid.to_world))[0, 0])


def side_of(points: np.ndarray, rightwards: np.ndarray) -> str:
    right = np.mean(points @ rightwards[: points.shape[1]] + rightwards[3] > 0)
    return "left" if right < _BOTH_SIDES else "right" if right > 1 - _BOTH_SIDES else "both"


def _brain_size(result: CosegResult, index: int) -> float:
    """That of the automatic mask or, where only a part was analysed, of the fitted atlas."""
    to_atlas, scan = result.to_atlas[index], result.scans[index]
    if to_atlas is None or scan.ndim != 3:
        return math.nan
    whole = math.prod(scan.shape) == math.prod(scan.grid.source.shape)
    if whole and result.case.subjects[index].mask is None:
        return float(scan.pixel_sizes(result.automatic.masks[index]).sum()) or math.nan
    half = atlas_map("brain")
    in_atlas = (2 * half.sum() - half[0].sum()) * STEP**3
    return float(in_atlas / abs(np.linalg.det(to_atlas[:3, :3])) * scan.voxel_size)
