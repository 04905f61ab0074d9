"""`napari-coseg run`: from flags to a case, and its result to a folder."""

from __future__ import annotations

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
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import Session
from napari_coseg.coseg.summary import counted_text
from napari_coseg.results.folder import OVERLAY_FILE, result_folder, save_result
from napari_coseg.results.regions import find_regions
from napari_coseg.results.runfile import load_options, load_run

_PICKS = ("channels", "series", "level", "time", "spacing")


def run(arguments: Namespace) -> None:
    result_folder(arguments.output).check(arguments.overwrite, input_paths(arguments))
    inputs: dict[str, Any]
    if saved_path := _saved_run(arguments):
        saved = load_run(saved_path)
        inputs, options = saved.case.arguments, chosen_options(arguments, saved.options)
        split = arguments.split or saved.split
        print_notes(saved.notes)
    elif arguments.image1 is not None:
        inputs, options, split = _images(arguments), task_options(arguments), arguments.split
    else:
        raise InputError("Give an image, or --from with a run.json. See napari-coseg run --help.")
    for key, flag in ("masks", "mask"), ("seeds", "seeds"), ("features", "features"):
        before = [*inputs.get(key, ()), None, None]
        inputs[key] = [getattr(arguments, f"{flag}{n}") or before[n - 1] for n in (1, 2)]
    if arguments.references:
        inputs["references"] = arguments.references
    case = Case.read(**inputs, channel_axis=arguments.channel_axis)
    run_and_save(case, options, arguments, arguments.output, split)


def task_options(arguments: Namespace) -> CosegOptions:
    """Those of `--from`, if given, with the flags on top."""
    base = load_options(arguments.saved) if arguments.saved else CosegOptions()
    return chosen_options(arguments, base)


def _images(arguments: Namespace) -> dict[str, Any]:
    images = {"image1": read_image(arguments, arguments.image1, "1")}
    if arguments.image2 is not None:
        images["image2"] = read_image(arguments, arguments.image2, "2")
    elif flag := _first_given(arguments, [f"{pick}2" for pick in _PICKS]):
        raise InputError(f"{flag} is for a second image. Name it after the first.")
    return images


def _saved_run(arguments: Namespace) -> str | None:
    """`--from F`, or a lone run.json where the images would be."""
    saved = arguments.saved if arguments.image1 is None else None
    if arguments.image2 is None and (arguments.image1 or "").lower().endswith(".json"):
        saved = arguments.image1
    picks = [*(f"{pick}{n}" for pick in _PICKS for n in "12"), "channel_axis"]
    if saved and (flag := _first_given(arguments, picks)):
        raise InputError(f"A saved run names its own images, so {flag} needs A and B as well.")
    return saved


def _first_given(arguments: Namespace, names: list[str]) -> str | None:
    given = (name for name in names if getattr(arguments, name) is not None)
    return next((f"--{name.replace('_', '-')}" for name in given), None)


def run_and_save(
    case: Case, options: CosegOptions, arguments: Namespace, folder: Path, split: bool
) -> None:
    with progress_bar(arguments.quiet, first_step=0.5) as progress:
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
    if share := result.inconsistent_share:
        print(f"Inconsistent: {share:.1%} of the analysed pixels. Check the outlines there.")
    print_notes(result.notes)
    print(f"Saved in {folder}; see {OVERLAY_FILE} first.")
