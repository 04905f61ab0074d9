"""The pictures that the user has painted on, and the one model that is fitted to them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from napari.layers import Layer

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.model.examples import Example
from napari_coseg.coseg.object.model.model import ObjectModel, fit_examples
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standardise import is_grey
from napari_coseg.gui.inputs.sources import Source
from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.scan.scan import Scan


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture, frame or box as it was last chosen. `source` shares the array of `strokes`."""

    source: Source
    strokes: Layer
    kind: str
    _memo: Cache = field(default_factory=Cache)

    @property
    def name(self) -> str:
        source, title = self.source, layer_title(self.source.image)
        if source.frame is not None:
            return f"{title}, frame {source.frame}"
        corner = ", ".join(str(span.start) for span in source.crop)
        return title + f", from {corner}" * (source.cropped.shape != source.whole.shape)

    def covers(self, other: Picture) -> bool:
        alike = (self.kind, axes_of(self.source)) == (other.kind, axes_of(other.source))
        return alike and self.source.placement().covers(other.source.placement())

    def example(self) -> Example:
        """For a worker. It is the same object for as long as its content is the same."""
        scan = self.source.load()
        strokes, mask = self.source.load_seeds(scan), self.source.load_mask(scan)
        assert strokes is not None
        key = scan.data, scan.spacing, strokes, mask
        return self._memo.get("", key, lambda: Example.of(scan, strokes, mask, is_grey(scan)))


def axes_of(source: Source) -> int:
    """2 for a picture or a slice, and 3 for a volume. One model cannot learn from both."""
    return sum(length > 1 for length in source.cropped.shape)


def shows(example: Example, scan: Scan) -> bool:
    own = example.image.channels
    return own.shape[1:] == scan.shape and np.array_equal(own, scan.channels[: len(own)])


class PaintedPictures:
    """`pictures` were painted in this window. `stored` are those left of a `loaded` model."""

    def __init__(self) -> None:
        self.pictures: list[Picture] = []
        self.stored: list[Example] = []
        self.loaded: ObjectModel | None = None
        self._memo = Cache()

    def start_from(self, model: ObjectModel | None) -> None:
        self.pictures, self.loaded = [], model
        self.stored = list(model.examples) if model else []

    def visit(self, source: Source, strokes: Layer, kind: str) -> None:
        """Note the strokes on a picture. It takes the place of any part of it that was listed."""
        new, known = Picture(source, strokes, kind), self.pictures
        whole = (each for each in known if each.covers(new) and not new.covers(each))
        if any(each.strokes is strokes for each in whole):
            return
        places = [index for index, each in enumerate(known) if new.covers(each)]
        self.pictures = [each for each in known if not new.covers(each)]
        if np.any(source.load_seeds(source.cropped)):
            memo = known[places[0]]._memo if places else Cache()
            self.pictures.insert(
                min(places, default=len(known)), Picture(source, strokes, kind, memo)
            )

    def fit(
        self,
        used: Sequence[Picture | Example],
        names: tuple[str, ...],
        options: CosegOptions,
        progress: Progress,
    ) -> ObjectModel | None:
        """For a worker. A painted picture takes the place of the same one in the loaded model."""
        own = [each.example() for each in used if isinstance(each, Picture)]
        own = [each for each in own if each.strokes.any()]
        stored = (each for each in used if isinstance(each, Example))
        examples = (*(x for x in stored if not any(shows(x, each.image) for each in own)), *own)
        if (loaded := self.loaded) and (loaded.examples, loaded.names) == (examples, names):
            return loaded.with_options(progress, **options.model_dump())
        if not examples:
            return None
        most = len(names) or 2
        if beyond := next((each for each in examples if each.strokes.max() > most), None):
            raise InputError(
                f"{beyond.name} has strokes of class {beyond.strokes.max()}, but there are {most} "
                "classes. Name it under Classes, or erase those strokes."
            )
        key = examples, names, options.compare_by, options.model_folder
        return self._memo.get("", key, lambda: fit_examples(examples, names, options, progress))
