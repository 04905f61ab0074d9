"""An object's look, fitted once to a painted example and applied to any number of images."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED, Case, Subject
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.object.model.classifier import PixelClassifier
from napari_coseg.coseg.object.model.training import learn
from napari_coseg.coseg.object.task import memory_for
from napari_coseg.coseg.object.terms import ObjectTerms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import Session
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.standardise import standardise
from napari_coseg.coseg.view import View
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.scan import Scan

_MOST_STROKED = 0.1  # of an image


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """What `fit_object` learned. It can be pickled.

    It holds a few hundred numbers. Only for one large object, as in a photograph, does it also keep
    the `example`, whose colours are then compared with each image's.

    Examples
    --------
    >>> from napari_coseg import cell_pair
    >>> cells = cell_pair((96, 96))
    >>> model = fit_object(cells.control, cells.strokes)
    >>> model.apply(cells.treated).shape
    (96, 96)
    """

    look: PixelClassifier = field(repr=False)
    options: CosegOptions
    example: Subject | None = field(default=None, repr=False)

    def apply(
        self,
        image: Any,
        *,
        spacing: Any = None,
        channel_axis: int | None = None,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Find the object in an image that fits in memory.

        Parameters
        ----------
        image, spacing, channel_axis, progress
            As for one image of `cosegment`.

        Returns
        -------
        numpy.ndarray
            Booleans on the image's grid.
        """
        progress, options = progress or Progress(), self.options
        scan = as_scan(image, spacing=spacing, channel_axis=channel_axis)
        if self.example is not None:
            case = Case((self.example, Subject(scan)))
            return Session(case).run(options, progress=progress).foreground[1]
        planes = scan.channels
        grey = self.look.channels == 1 and bool((planes[1:] == planes[:1]).all())
        subject = StandardSubject.of(scan, grey=grey)
        self.look.require_like_example(scan.name, subject.values.shape)
        require_memory(
            memory_for(subject, options),
            f"Finding the object in {scan.name}",
            "Use `write_labels`.",
        )
        view = View.of(subject)
        evidence = ObjectTerms.of(
            self.look.predict(view, progress), None, options.smoothness, progress
        )
        found = np.zeros(subject.shape, bool)
        found[view.box] = evidence.alone(options.engine, progress)
        if (pixels := options.min_size / subject.voxel_size) > 1:
            found ^= small_regions(found, pixels, None)
        return subject.put_back(found)

    def write_labels(
        self,
        image: Any,
        path: str | os.PathLike[str],
        *,
        spacing: Any = None,
        channel_axis: int | None = None,
        tile: int | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Path:
        """Find the object at full resolution in an image of any size, one tile at a time.

        Parameters
        ----------
        image
            A path, a Scan, or a Dask, Zarr or numpy array. Only a few tiles are read at once.
        path
            The OME-Zarr folder to write: 1 in the object and 0 elsewhere, with coarser levels.
        tile
            The side of a tile in pixels: by default 1024, or 128 in a stack.
        overwrite
            Whether labels that were written to `path` before may be replaced.
        spacing, channel_axis, progress
            As for one image of `cosegment`.

        Returns
        -------
        pathlib.Path
            `path`, which appears only when it is complete.
        """
        from napari_coseg.coseg.object import tiles  # loads Dask and zarr

        scan, path = tiles.lazy_scan(image, spacing, channel_axis), Path(path).expanduser()
        tiles.write_labels(
            self.look, self.options, scan, path, tile, overwrite, progress or Progress()
        )
        return path


def fit_object(
    example: Any,
    labels: Any,
    *,
    full_mask: bool | None = None,
    spacing: Any = None,
    channel_axis: int | None = None,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> ObjectModel:
    """Learn what an object looks like from one painted image.

    Parameters
    ----------
    example
        A 2D or 3D image: an array, a Scan, a path or a napari layer.
    labels
        On its grid: strokes (1 object, 2 background, 0 unpainted), or a mask of all the object.
    full_mask
        True if `labels` is such a mask, in which 0 is background. By default it is taken for one
        if it holds booleans, values above 2, or no 2 and 1 in over a tenth of the image.
    spacing, channel_axis, options, progress, **option_changes
        As for `cosegment`, such as `compare_by="learned"` or `smoothness=2`.

    Returns
    -------
    ObjectModel
        Its `apply` and `write_labels` find the object in further images.

    Examples
    --------
    >>> from napari_coseg import cell_pair
    >>> cells = cell_pair((96, 96))
    >>> found = fit_object(cells.control, cells.strokes).apply(cells.treated)
    >>> bool(np.mean(found == cells.nuclei[1]) > 0.95)
    True
    """
    options = (options or CosegOptions()).updated(**{**option_changes, "task": "object"})
    if options.preset == "paper":
        raise InputError("The paper preset needs both images at once. Use `cosegment` for it.")
    progress = progress or Progress()
    scan = as_scan(example, spacing=spacing, channel_axis=channel_axis, name="the example")
    painted = as_labels(labels, scan, "The example's labels")
    if full_mask is None:
        full_mask = getattr(labels, "dtype", None) == np.bool_ or _is_mask(painted)
    case = Case((Subject(scan),)).with_seeds([strokes_from_mask(painted) if full_mask else painted])
    (subject,), _ = standardise(case, progress)
    require_memory(memory_for(subject, options), "Learning from the example")
    view, seeds = View.of(subject), subject.take(case.subjects[0].seeds)
    if seeds is None or FOREGROUND_SEED not in (seeds := seeds[view.box] * view.mask):
        raise InputError("The example's labels mark no object. Paint on it with the value 1.")
    look = learn([(view, seeds)], options, progress)
    # Without the path and the origin, which may name a patient or hold a whole volume.
    unnamed = Scan(scan.data, scan.spacing, scan.channel_axis, scan.affine, scan.unit, "example")
    kept = Subject(unnamed, seeds=case.subjects[0].seeds)
    return ObjectModel(look, options, kept if look.single else None)


def _is_mask(labels: np.ndarray) -> bool:
    if (highest := labels.max()) == FOREGROUND_SEED:
        return bool(np.count_nonzero(labels) > _MOST_STROKED * labels.size)
    return bool(highest > BACKGROUND_SEED)


def strokes_from_mask(mask: np.ndarray) -> np.ndarray:
    """Strokes that cover the whole image: the object where `mask` is not 0."""
    return np.where(mask != 0, np.uint8(FOREGROUND_SEED), np.uint8(BACKGROUND_SEED))
