"""The painted model: strokes on any number of images, and what was learned from them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.atomic import write_file
from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.object.image_pair import MOST_GROWTH, ImagePair, rank
from napari_coseg.coseg.object.model import storage
from napari_coseg.coseg.object.model.classifier import PixelClassifier, require_like_example
from napari_coseg.coseg.object.model.examples import Example, read_example
from napari_coseg.coseg.object.model.prediction import Prediction
from napari_coseg.coseg.object.model.training import train
from napari_coseg.coseg.object.terms import ObjectTerms, memory_for
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View, pixel_in_metres
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan

_SCAN_FIELDS = "data", "spacing", "channel_axis", "affine", "unit"
MOST_CLASSES = 32


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """What `fit_object` or `fit_classes` learned. Its methods give new models and leave it as is.

    `image`, `spacing`, `channel_axis` and `progress` are always as for one image of `cosegment`.
    Arrays are taken to have their channels where the first example had.

    Attributes
    ----------
    examples
        The painted images, each with a `name`, an `image` and its `strokes`.
    names
        Those of the classes. For one object there are none.

    Examples
    --------
    >>> from napari_coseg import cell_pair, fit_object
    >>> cells = cell_pair((96, 96))
    >>> model = fit_object(cells.control, cells.strokes)
    >>> model.apply(cells.treated).shape
    (96, 96)
    """

    classifier: PixelClassifier = field(repr=False)
    options: CosegOptions = field(repr=False)
    examples: tuple[Example, ...] = ()
    names: tuple[str, ...] = ()
    channel_axis: int = -1

    def with_example(
        self,
        image: Any,
        labels: Any,
        *,
        full_mask: bool | None = None,
        mask: Any = None,
        spacing: Any = None,
        channel_axis: int | None = None,
        progress: Progress | None = None,
    ) -> ObjectModel:
        """Learn also from this image, as in `fit_object`. Its earlier strokes are replaced."""
        if not self.examples:
            raise InputError(
                "This model is from version 0.2.0, which did not keep its strokes, so it cannot "
                "learn more. Fit a new one to the first example, and add this image to that."
            )
        scan = self._read(image, spacing, channel_axis)
        new = read_example(scan, labels, mask, full_mask, self.names, self.classifier.channels == 1)
        same = self._example_of(new.painted[0])
        examples = [new if each is same else each for each in self.examples]
        return self._refitted(examples if same else [*examples, new], progress)

    def without_example(self, index: int, progress: Progress | None = None) -> ObjectModel:
        """Forget `examples[index]`."""
        gone = self.examples[index]
        return self._refitted([each for each in self.examples if each is not gone], progress)

    def with_options(self, progress: Progress | None = None, **changes: Any) -> ObjectModel:
        """With other options, such as `threshold=0.7` or `compare_by="learned"`."""
        model = replace(self, options=self.options.updated(**changes))
        same = all(
            getattr(model.options, name) == getattr(self.options, name)
            for name in ("compare_by", "model_folder")
        )
        return model if same else model._refitted(self.examples, progress)

    def predict(
        self,
        image: Any,
        *,
        spacing: Any = None,
        channel_axis: int | None = None,
        progress: Progress | None = None,
    ) -> Prediction:
        """Score an image that fits in memory. An example's strokes keep their labels in it."""
        progress, scan = progress or Progress(), self._read(image, spacing, channel_axis)
        subject = StandardSubject.of(scan)
        needed = memory_for(subject, self.options) * max(len(self.names) / 2, 1)
        require_memory(needed, f"Finding the object in {scan.name}", "Use `write_labels`.")
        terms = self.terms(View.of(subject), None, scan.name, self.options, progress)
        return Prediction(subject, terms, self.options, progress)

    def apply(self, image: Any, *, threshold: float | None = None, **reading: Any) -> np.ndarray:
        """The object's mask or, for classes, their numbers. `reading` is as for `predict`."""
        prediction = self.predict(image, **reading)
        return prediction.classes() if self.names else prediction.mask(threshold)

    def objects(self, image: Any, *, threshold: float | None = None, **reading: Any) -> np.ndarray:
        """The objects, numbered from 1. Touching ones are parted at the size that was painted."""
        return self.predict(image, **reading).objects(threshold)

    def doubt(self, image: Any, **reading: Any) -> float:
        """From 0 for an image like some example, to 1 for one unlike all of them, or empty."""
        return self.predict(image, **reading).doubt

    def size_in(self, scan: Scan) -> float | None:
        """The painted objects' diameter in a scan's units, or None if they are not parted."""
        steps = [step for step, n in zip(scan.spacing, scan.shape) if n > 1]
        size = self.classifier.diameter_in(pixel_in_metres(steps, scan.unit))
        return size and size * min(steps)

    def terms(
        self,
        view: View,
        seeds: np.ndarray | None,
        name: str,
        options: CosegOptions,
        progress: Progress,
    ) -> ObjectTerms:
        """One image's energy. Every way of running a model comes through here."""
        if len(view.values) == 4 > self.classifier.channels and not np.ptp(view.values[3]):
            view = replace(view, values=view.values[:3], channels=3)  # an opaque alpha channel
        if self.classifier.channels == 1 and (view.values[1:] == view.values[0]).all():
            view = replace(view, values=view.values[:1], channels=1)
        self.classifier.require_like_examples(name, view.values.shape)
        if (same := self._example_of(view)) and seeds is None:
            seeds = same.painted[1]
        # One large object is also known by its colours and place, but not in a far larger image.
        first = self.examples[0].painted if self.classifier.single else None
        if first is None or view.mask.size > MOST_GROWTH * first[0].mask.size:
            scores = self.classifier.predict(view, progress)
            return ObjectTerms.of(scores, seeds, options, progress)
        other = self.examples[-1].painted if same is self.examples[0] else first
        index = int(rank(view.values) > rank(other[0].values))
        views, strokes = zip(*((other, (view, seeds)) if index else ((view, seeds), other)))
        return ImagePair(views).by_colours(self.classifier, strokes, options, progress)[index]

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
            The OME-Zarr folder to write: numbered objects (or classes), and their table.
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

        channel_axis = self.axis_for(image, channel_axis)
        scan, path = tiles.lazy_scan(image, spacing, channel_axis), Path(path).expanduser()
        progress = progress or Progress()
        tiles.write_labels(self, scan, path, tile, overwrite, progress)
        return path

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write a file for `load_model`. It holds the examples' pixels, but not their names."""
        write_file(path := Path(path).expanduser(), self.to_bytes(), overwrite)
        return path

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        examples = [
            {name: getattr(each.image, name) for name in _SCAN_FIELDS}
            | {"strokes": each.strokes, "mask": each.mask}
            for each in self.examples
        ]
        tokens = self.classifier.tokens  # its folder is of this machine, and may name the user
        options = self.options.model_dump(exclude={"model_folder"})
        classifier = self.classifier._replace(tokens=tokens and tokens._replace(folder=""))
        content = {"names": self.names, "channel_axis": self.channel_axis, "options": options}
        return storage.encode({**content, "classifier": classifier, "examples": examples})

    @cached_property
    def digest(self) -> str:
        """Changes with anything that the model holds."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def _read(self, image: Any, spacing: Any, channel_axis: int | None) -> Scan:
        return as_scan(image, spacing=spacing, channel_axis=self.axis_for(image, channel_axis))

    def axis_for(self, image: Any, given: int | None) -> int | None:
        """The `channel_axis` with which to read an image."""
        further = getattr(image, "ndim", 0) > self.classifier.ndim
        if further and self.classifier.channels == 1:  # grey saved as colour, or else a stack
            further = image.shape[self.channel_axis] in (1, 3, 4)
        return self.channel_axis if given is None and further else given

    def _example_of(self, view: View) -> Example | None:
        return next((x for x in self.examples if x.painted[0].key[:2] == view.key[:2]), None)

    def _refitted(self, examples: Sequence[Example], progress: Progress | None) -> ObjectModel:
        return fit_examples(examples, self.names, self.options, progress)


def load_model(path: str | os.PathLike[str] | bytes, model_folder: str = "") -> ObjectModel:
    """Read what `ObjectModel.save` wrote, or a pickle of version 0.2.0. No code in it is run.

    Parameters
    ----------
    path
        The file, or its content.
    model_folder
        For a model with learned features: as the option of that name.

    Returns
    -------
    ObjectModel

    Examples
    --------
    >>> from napari_coseg import cell_pair, fit_object
    >>> cells = cell_pair((96, 96))
    >>> len(load_model(fit_object(cells.control, cells.strokes).to_bytes()).examples)
    1
    """
    name = "The data" if isinstance(path, bytes) else path
    try:
        stored = storage.decode(
            path if isinstance(path, bytes) else Path(path).expanduser().read_bytes()
        )
        known = {k: v for k, v in stored["options"].items() if k in CosegOptions.model_fields}
        options = CosegOptions(**known)
        options = options.updated(model_folder=model_folder or options.model_folder)
        examples = tuple(
            Example(
                Scan(**{k: x[k] for k in _SCAN_FIELDS}, name=f"example {n}"),
                x["strokes"],
                x["mask"],
            )
            for n, x in enumerate(stored["examples"], 1)
        )
        tokens = (classifier := stored["classifier"]).tokens
        tokens = tokens and tokens._replace(folder=options.model_folder)
    except InputError:
        raise
    except Exception as error:  # damage can show itself as nearly any error
        raise InputError(
            f"{name} cannot be read as a model ({error}). Choose a file that was saved as one."
        ) from error
    names, axis = stored.get("names", ()), stored.get("channel_axis", -1)
    return ObjectModel(classifier._replace(tokens=tokens), options, examples, names, axis)


def fit_examples(
    examples: Sequence[Example],
    names: Sequence[str],
    options: CosegOptions,
    progress: Progress | None = None,
) -> ObjectModel:
    """One model of all `examples`: of the classes with these `names`, or without any, an object."""
    options, names = options.updated(task="object"), tuple(map(str, names))
    if options.preset == "paper":
        raise InputError("The paper preset needs both images at once. Use `cosegment` for it.")
    painted = [each.painted for each in examples]
    if names:
        labels = {
            int(n) for _, strokes in painted for n in np.flatnonzero(np.bincount(strokes.ravel()))
        } - {0}
        if not 2 <= len(labels) <= len(set(names)) == len(names) <= MOST_CLASSES:
            raise InputError(f"Paint 2 to {MOST_CLASSES} classes, and give each a name of its own.")
    else:
        painted.sort(key=lambda each: FOREGROUND_SEED not in each[1])
        if not painted or FOREGROUND_SEED not in painted[0][1]:
            raise InputError("The examples' labels mark no object. Paint on it with the value 1.")
    first = examples[0].painted[0].values
    for each in examples:
        require_like_example(each.name, each.painted[0].values.shape, len(first), first.ndim - 1)
    classifier = train(painted, len(names), options, progress or Progress())
    scan = examples[0].image
    axis = -1 if scan.channel_axis in (None, scan.data.ndim - 1) else scan.channel_axis
    return ObjectModel(classifier, options, tuple(examples), names, axis)
