"""The multi-label commands: classify, denoise and disparity."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg.cli.console import (
    chosen_options,
    input_paths,
    print_notes,
    progress_bar,
    read_image,
)
from napari_coseg.coseg.summary import size_text
from napari_coseg.results.stored import encode_json
from napari_coseg.results.tables import classes_csv
from napari_coseg.scan.formats import SUFFIXES, has_suffix
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import check_suffix, default_suffix, encode_image
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.classify.result import ClassifyResult
from napari_coseg.tools.denoising.options import DenoiseOptions
from napari_coseg.tools.stereo.options import DisparityOptions


class _Output:
    """One image file or, if OUT has no image suffix, a folder with the table and settings too."""

    def __init__(self, arguments: Namespace, name: str, scans: Sequence[Scan]) -> None:
        self._arguments, self._place = arguments, Path(arguments.output).expanduser()
        if has_suffix(self._place, SUFFIXES):
            if len(scans) > 1:
                raise InputError(f"Two scans give two files, so -o needs a folder: {self._place}.")
            check_suffix(self._place.name)
            self._folder, self._names = OutputFolder(self._place.parent), [self._place.name]
        else:
            prefixes = [""] if len(scans) == 1 else ["1_", "2_"]
            self._folder = OutputFolder(self._place)
            self._names = [p + name + default_suffix(scan) for p, scan in zip(prefixes, scans)]
            self._names += ["classes.csv"] * (name == "labels") + [f"{arguments.command}.json"]
        self._folder.check(arguments.overwrite, input_paths(arguments), self._names)

    def save(self, results: Sequence[Any], images: Sequence[np.ndarray], *table: bytes) -> None:
        figures = ("energy", "exact", "method", "factor")
        outcome = [{name: getattr(result, name) for name in figures} for result in results]
        record = encode_json({"options": results[0].options.model_dump(), "results": outcome})
        encoded = map(encode_image, self._names, images, (result.scan for result in results))
        files = dict(zip(self._names, [*encoded, *table, record]))
        self._folder.write(files, self._arguments.overwrite)
        for result in results:
            print(f"{result.scan.name}: energy {result.energy:.6g}, {result.guarantee}")
        print_notes(dict.fromkeys(note for result in results for note in result.notes))
        print(f"Saved in {self._place}.")


def classify(arguments: Namespace) -> None:
    from napari_coseg.tools.classify import classify as task

    options = chosen_options(arguments, ClassifyOptions())
    scans = [read_image(arguments, arguments.image, "")]
    if arguments.other is not None:
        scans.append(read_image(arguments, arguments.other, "2"))
    elif arguments.mask2 or arguments.seeds2 or arguments.channels2:
        raise InputError("The flags that end in 2 are for a second scan. Name it after the first.")
    output = _Output(arguments, "labels", scans)
    masks, seeds = (arguments.mask, arguments.mask2), (arguments.seeds, arguments.seeds2)
    results: Sequence[ClassifyResult]
    with progress_bar(arguments.quiet) as progress:
        shared: dict[str, Any] = {"options": options, "progress": progress}
        if len(scans) == 1:
            results = [task.classify(scans[0], mask=masks[0], seeds=seeds[0], **shared)]
        else:
            results = task.classify_pair(scans[0], scans[1], masks=masks, seeds=seeds, **shared)
    for number, result in enumerate(results, 1):
        for row in result.table:
            print(f"Image {number}, class {row['class']}: {size_text(row['volume'], result.scan)}")
    table = classes_csv([result.table for result in results])
    output.save(results, [result.labels for result in results], table)


def denoise(arguments: Namespace) -> None:
    from napari_coseg.tools.denoising import denoise as task

    options = chosen_options(arguments, DenoiseOptions())
    scan = read_image(arguments, arguments.image, "")
    output = _Output(arguments, "denoised", [scan])
    with progress_bar(arguments.quiet) as progress:
        result = task.denoise(scan, mask=arguments.mask, options=options, progress=progress)
    print(f"Noise: {', '.join(f'{noise:.3g}' for noise in result.noise)}")
    output.save([result], [result.image])


def disparity(arguments: Namespace) -> None:
    from napari_coseg.tools.stereo import disparity as task

    options = chosen_options(arguments, DisparityOptions())
    left = read_image(arguments, arguments.image, "")
    right = read_image(arguments, arguments.other, "2")
    output = _Output(arguments, "disparity", [left])
    with progress_bar(arguments.quiet) as progress:
        result = task.disparity(
            left, right, mask=arguments.mask, options=options, progress=progress
        )
    output.save([result], [result.labels])
