"""The painted model's commands: `fit` saves one, and `tiles` applies one to a huge image."""

from __future__ import annotations

from argparse import Namespace

from napari_coseg._base.atomic import OutputFolder, refuse_inputs
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cli.console import chosen_options, progress_bar
from napari_coseg.cli.run import given_model
from napari_coseg.coseg.object.model.fitting import fit_classes, fit_object
from napari_coseg.coseg.object.model.model import ObjectModel
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.scan.read import read_scan


def fit(arguments: Namespace) -> None:
    path = arguments.output.expanduser()
    OutputFolder(path.parent).check(arguments.overwrite, arguments.files, [path.name])
    with progress_bar(arguments.quiet) as progress:
        model = _model(arguments, arguments.files, progress)
    model.save(path, arguments.overwrite)
    count = len(model.examples)
    print(f"Saved in {path}, with {count} painted image{'s' * (count != 1)}.")


def tiles(arguments: Namespace) -> None:
    *painted, image = arguments.files
    refuse_inputs([arguments.output], [*arguments.files, arguments.model])
    scan = read_scan(image, arguments.series, level=0)
    with progress_bar(arguments.quiet, first_step=0.1) as progress:
        path = _model(arguments, painted, progress.span(0.0, 0.1)).write_labels(
            scan,
            arguments.output,
            channel_axis=arguments.channel_axis,
            overwrite=arguments.overwrite,
            progress=progress.span(0.1, 1.0),
        )
    print(f"Saved in {path}, with the table {next(path.glob('*.csv')).name}.")


def _model(arguments: Namespace, files: list[str], progress: Progress) -> ObjectModel:
    """That of --model, if any, having learned from `files`: each image, then its labels."""
    if len(files) % 2 or not (files or arguments.model):
        raise InputError("Give each painted image and then its labels, or a --model. See --help.")
    pairs, names = list(zip(files[::2], files[1::2])), arguments.classes
    reading = {"channel_axis": arguments.channel_axis, "progress": progress}
    if model := given_model(arguments):
        if names and tuple(names) != model.names:
            raise InputError("A saved model has its own classes. Leave out --classes.")
        options = chosen_options(arguments, model.options)
        model = model.with_options(progress, **options.model_dump())
    else:
        first, options = pairs.pop(0), chosen_options(arguments, CosegOptions())
        if names:
            model = fit_classes(*first, names, options=options, **reading)
        else:
            model = fit_object(*first, full_mask=arguments.full_mask, options=options, **reading)
    for pair in pairs:
        model = model.with_example(*pair, full_mask=arguments.full_mask, **reading)
    return model
