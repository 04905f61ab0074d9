import io
import json
import zipfile

import numpy as np
import pytest
from roifile import ImagejRoi
from scipy import ndimage
from skimage.draw import polygon2mask

from napari_coseg import Scan, view_scan
from napari_coseg.results.outlines import encode_geojson, encode_imagej, trace


def filled(rings, shape):
    """Even-odd filling. A pixel's centre is half a pixel from its corner."""
    return np.logical_xor.reduce([polygon2mask(shape, np.array(r)[:, ::-1] - 0.5) for r in rings])


def from_geojson(outlines):
    for each in json.loads(encode_geojson(outlines, True))["features"]:
        shape = each["geometry"]
        rings = [ring for polygon in shape["coordinates"] for ring in polygon]
        assert all(ring[0] == ring[-1] for ring in rings)
        yield int(each["properties"]["name"]), shape["plane"]["z"], rings


def from_imagej(outlines):
    archive = zipfile.ZipFile(io.BytesIO(encode_imagej(outlines, True)))
    for roi in map(ImagejRoi.frombytes, map(archive.read, archive.namelist())):
        yield int(roi.name.split()[-1]), roi.position - 1, roi.coordinates(multi=True)


@pytest.mark.parametrize("read", [from_geojson, from_imagej])
@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((30, 40), {}),
        ((30, 40), {"index": (slice(35, 4, -1), slice(3, 28)), "axes": (1, 0)}),
        ((3, 20, 24), {}),
        ((3, 20, 24), {"index": (1, slice(2, 18))}),
    ],
)
def test_filling_the_outlines_gives_the_regions_on_the_files_grid(read, shape, view):
    scan = view_scan(Scan(np.zeros(shape)), **view)
    labels = ndimage.label(np.random.default_rng(0).random(scan.shape) < 0.62)[0]
    back = np.zeros((1, *shape)[-3:], int)
    for number, plane, rings in read(list(trace(labels, scan.grid, "cell"))):
        back[plane][filled(rings, shape[-2:])] = number
    assert np.array_equal(back.reshape(shape), scan.grid.put_back(labels))
