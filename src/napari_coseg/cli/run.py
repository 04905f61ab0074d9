"""`napari-coseg run`: from flags to a case, and its result to a folder."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.cli.console import (
    chosen_options,
    input_paths,
    print_notes,
    progress_bar,
    read_image,
)
from napari_coseg.cli.parser import PICKS
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.object.model.model import ObjectModel, load_model
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import Session
from napari_coseg.coseg.summary import counted_text, size_text
from napari_coseg.cut.warmup import compiling_ahead
from napari_coseg.results.folder import OVERLAY_FILE, result_folder, save_result
from napari_coseg.results.regions import find_regions
from napari_coseg.results.runfile import load_options, load_run
from napari_coseg.results.suggestions import suggestions


def run(arguments: Namespace) -> None:
    result_folder(arguments.output).check(arguments.overwrite, input_paths(arguments))
    paths, split = [arguments.image1, arguments.image2], arguments.split
    if paths[1] is None and (paths[0] or "").lower().endswith(".json"):
        arguments.saved, paths[0] = paths[0], None
    if not paths[0] and not arguments.saved:
        raise InputError("Give an image, or --from with a run.json. See napari-coseg run --help.")
    _refuse_flags_without_image(arguments, paths)
    inputs: dict[str, Any] = {
        f"image{n}": read_image(arguments, path, str(n)) for n, path in enumerate(paths, 1) if path
    }
    if not inputs:
        saved = load_run(arguments.saved)
        inputs, split = saved.case.arguments, split or saved.split
        print_notes(saved.notes)
    flags = {"masks": "mask", "seeds": "seeds", "features": "features", "outlines": "outline"}
    for key, flag in flags.items():
        before = [*inputs.get(key, ()), None, None]
        inputs[key] = [getattr(arguments, f"{flag}{n}") or before[n - 1] for n in (1, 2)]
    if arguments.references:
        inputs["references"] = arguments.references
    if model := given_model(arguments):
        inputs["model"] = model
    case = Case.read(**inputs, channel_axis=arguments.channel_axis)
    run_and_save(case, task_options(arguments, model), arguments, arguments.output, split)


def given_model(arguments: Namespace) -> ObjectModel | None:
    return arguments.model and load_model(arguments.model, getattr(arguments, "model_folder", ""))


def task_options(arguments: Namespace, model: ObjectModel | None) -> CosegOptions:
    """Those of `--from` or else of the model, if given, with the flags on top."""
    base = model.options if model else CosegOptions()
    base = load_options(arguments.saved) if arguments.saved else base
    return chosen_options(arguments, base)


def _refuse_flags_without_image(arguments: Namespace, paths: list[str | None]) -> None:
    names = [f"{pick}{n}" for pick in ("channels", *PICKS) for n in (1, 2) if not paths[n - 1]]
    for name in names if paths[0] else (*names, "channel_axis"):
        if getattr(arguments, name) is not None:
            flag = f"--{name.replace('_', '-')}"
            if paths[0]:
                raise InputError(f"{flag} is for a second image. Name it after the first.")
            raise InputError(f"A saved run names its own images, so {flag} needs A and B as well.")


def run_and_save(
    case: Case, options: CosegOptions, arguments: Namespace, folder: Path, split: bool
) -> None:
    with compiling_ahead() as first, progress_bar(arguments.quiet, first_step=0.5) as progress:
        if first and not arguments.quiet:
            print("Preparing the solver (slow only the first time)...", file=sys.stderr)
        result = Session(case).run(options, progress=progress.span(0.0, 0.9))
        progress.report(0.9, "Saving")
        regions = find_regions(result, split)
        save_result(result, folder, overwrite=arguments.overwrite, regions=regions)
        progress.report(1.0, "Done")
    for index, scan in enumerate(case.scans):
        sizes = [row.size for row in regions if row.image == index + 1]
        found = counted_text(len(sizes), result.words.findings[index], sum(sizes), scan)
        about = "; ".join(filter(None, (scan.name, result.taken_for[index])))
        print(f"{result.words.scans[index]} ({about}): {found}")
        for name, size in result.class_sizes(index + 1).items():
            print(f"  {name}: {size_text(size, scan)}")
    if advised := [each.action for each in suggestions(result)]:
        adds, removes = advised.count("add"), advised.count("remove")
        print(f"Suggestions: {adds} regions to add, {removes} to remove. See them in Review.")
    if share := result.inconsistent_share:
        print(f"Inconsistent: {share:.1%} of the analysed pixels. Check the outlines there.")
    print_notes(result.notes)
    print(f"Saved in {folder}; see {OVERLAY_FILE} first.")
