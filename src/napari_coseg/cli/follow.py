"""The command that follows lesions over several visits."""

from __future__ import annotations

from argparse import Namespace

from napari_coseg.cli.console import chosen_options, print_notes, progress_bar
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.follow.result import REPORT_FILE, follow_up_folder
from napari_coseg.follow.study import GROWTH, follow_up


def follow(arguments: Namespace) -> None:
    folder = arguments.output.expanduser()
    follow_up_folder(folder).check(arguments.overwrite)
    with progress_bar(arguments.quiet) as progress:
        result = follow_up(
            arguments.visits,
            outlines=_files(arguments.outlines),
            masks=_files(arguments.masks),
            names=arguments.names,
            subject=arguments.subject,
            growth=GROWTH if arguments.growth is None else arguments.growth,
            channel_axis=arguments.channel_axis,
            options=chosen_options(arguments, CosegOptions(task="change")),
            progress=progress.span(0.0, 0.9),
        )
        progress.report(0.9, "Saving")
        result.save(folder, overwrite=arguments.overwrite, progress=progress)
        progress.report(1.0, "Done")
    print(*result.summary, sep="\n")
    print_notes(result.notes)
    print(f"Saved in {folder}; see {REPORT_FILE} first.")


def _files(paths: list[str] | None) -> list[str | None] | None:
    return None if paths is None else [None if path == "-" else path for path in paths]
