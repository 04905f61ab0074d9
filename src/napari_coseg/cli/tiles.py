"""`napari-coseg tiles`: a painted example, applied to an image larger than memory."""

from __future__ import annotations

from argparse import Namespace

from napari_coseg._base.atomic import refuse_inputs
from napari_coseg.cli.console import chosen_options, progress_bar
from napari_coseg.coseg.object.model.model import fit_object
from napari_coseg.coseg.options import CosegOptions


def tiles(arguments: Namespace) -> None:
    refuse_inputs([arguments.output], [arguments.example, arguments.labels, arguments.image])
    with progress_bar(arguments.quiet, first_step=0.1) as progress:
        model = fit_object(
            arguments.example,
            arguments.labels,
            full_mask=arguments.full_mask,
            channel_axis=arguments.channel_axis,
            options=chosen_options(arguments, CosegOptions()),
            progress=progress.span(0.0, 0.1),
        )
        path = model.write_labels(
            arguments.image,
            arguments.output,
            channel_axis=arguments.channel_axis,
            overwrite=arguments.overwrite,
            progress=progress.span(0.1, 1.0),
        )
    print(f"Saved in {path}.")
