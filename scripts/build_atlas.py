"""Rebuild the packaged atlas from nilearn's copy of ICBM152 2009a."""

import nibabel as nib
import numpy as np
from nilearn import datasets
from scipy import ndimage

from napari_coseg.image.atlas import maps

MARGIN = 30  # mm, so that distances are right beyond the template's own box


def main() -> None:
    loaders = {
        "t1": datasets.load_mni152_template,
        "grey": datasets.load_mni152_gm_template,
        "white": datasets.load_mni152_wm_template,
    }
    images = {name: load(resolution=1) for name, load in loaders.items()}
    fine = {name: np.pad(image.get_fdata(), MARGIN) for name, image in images.items()}
    brain = ndimage.binary_fill_holes(ndimage.gaussian_filter(1.0 * (fine["t1"] > 0), 1.5) > 0.5)
    inside, outside = (ndimage.distance_transform_edt(each) for each in (brain, ~brain))
    fine["depth"] = np.where(brain, inside - 0.5, 0.5 - outside)

    places = np.moveaxis(np.indices(maps.SHAPE), 0, -1) * maps.STEP + maps.CORNER
    indices = nib.affines.apply_affine(np.linalg.inv(images["t1"].affine), places) + MARGIN
    stored = {}
    for name, image in fine.items():
        smooth = ndimage.gaussian_filter(image, 0.6)
        coarse = ndimage.map_coordinates(smooth, np.moveaxis(indices, -1, 0), order=1)
        levels = np.rint(coarse / maps.QUANTUM[name])
        stored[name] = np.clip(levels, -64, 127).astype(np.int8)
    np.savez_compressed(maps.FILE, **stored)


if __name__ == "__main__":
    main()
