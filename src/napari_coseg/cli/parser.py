"""The commands and their flags. Those for options derive from the options classes."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import Any, NoReturn, get_args

from napari_coseg._base.options import Options
from napari_coseg._base.version import __version__
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.denoising.options import DenoiseOptions
from napari_coseg.tools.stereo.options import DisparityOptions

_IMAGE = "an image file, or a DICOM or OME-Zarr folder"
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_PAINTED = "each painted image and then its strokes: 1 object, 2 background"
_MASK = "the pixels to analyse"
_FILE, _NUMBER = {"metavar": "F"}, {"metavar": "N", "type": int}
_OF_AN_IMAGE: dict[str, tuple[str, dict[str, Any]]] = {
    "mask": (f"{_MASK} (default: automatic)", _FILE),
    "seeds": ("strokes: 1 normal or object, 2 lesion or background", _FILE),
    "outline": ("another tool's mask, to start from", _FILE),
    "channels": ("further channels, on its grid", _FILE | _SEVERAL),
    "features": ("feature images, on its grid", _FILE | _SEVERAL),
    "series": ("which series, from 1, if it holds several", _NUMBER),
    "level": ("which level of a pyramid, from 0 for the finest", _NUMBER),
    "time": ("which time point, from 0", _NUMBER),
    "spacing": ("the pixel size along each axis", {"metavar": "S", "type": float, "nargs": "+"}),
}
PICKS = ("series", "level", "time", "spacing")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="napari-coseg",
        description="Find what two scans share and what only one has.",
        epilog="Try `napari-coseg demo`, then `napari-coseg run A -o OUT`.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module, summary, add_flags in (
        ("run", "run", "find lesions in one scan, or cosegment two images", _run),
        ("demo", "demo", "show a synthetic pair and its result", _demo),
        ("batch", "batch", "run on a table or folder of scans; repeat it to resume", _batch),
        ("export", "export", "write a saved result or batch for another program", _export),
        ("follow", "follow", "follow lesions over two or more visits", _follow),
        ("fit", "tiles", "learn from painted images, and save the model", _fit),
        ("tiles", "tiles", "find a painted object in an image larger than memory", _tiles),
        ("classify", "tools", "split an image into classes, such as tissues", _classify),
        ("denoise", "tools", "remove noise and keep edges", _denoise),
        ("disparity", "tools", "match a rectified stereo pair", _disparity),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        command.set_defaults(module=module)
        add_flags(command)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress bar")
    return parser


def _run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (A [B] | --from run.json) -o OUT [options]"
    parser.add_argument("image1", nargs="?", metavar="A", help=_IMAGE)
    parser.add_argument(
        "image2", nargs="?", metavar="B", help="the image to compare it with; a brain needs none"
    )
    _output(parser, "the folder for the masks, regions.csv, overlay.png and run.json")
    inputs = _inputs(parser, {"1": "A", "2": "B"}, *_OF_AN_IMAGE)
    _shared_by_pairs(parser, inputs, "repeat a saved run, or with A and B take only its options")


def _batch(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PAIRS -o OUT [options]"
    parser.add_argument(
        "pairs",
        metavar="PAIRS",
        help="a CSV or TSV file with the column image1 and optionally id, image2, outline1, truth1 "
        "and your own; a folder of scans; a BIDS dataset; a plate; or a movie, with --frames",
    )
    _output(parser, "the folder for the cases, summary.csv and index.html")
    parser.add_argument(
        "-j", "--workers", type=int, metavar="N", help="at most this many pairs at a time"
    )
    help = "also write the findings in MNI space, and their map, frequency.nii.gz"
    parser.add_argument("--standard-space", action="store_true", help=help)
    parser.add_argument("--by", default="", metavar="COLUMN", help="plot the volumes by this")
    parser.add_argument("--derivatives", metavar="FOLDER", help="export the masks as BIDS")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    inputs = _inputs(parser, {})
    inputs.add_argument("--reference", metavar="F", help="image 2 wherever none is named")
    inputs.add_argument("--pattern", help="which scans of a folder, such as '*/flair.nii.gz'")
    inputs.add_argument("--frames", action="store_true", help="run on every frame of each movie")
    for flag, help in (
        ("example", "a painted image, whose object is found in all the others"),
        ("example-seeds", "its strokes: 1 object, 2 background"),
        ("example-mask", "or its whole object mask"),
    ):
        inputs.add_argument(f"--{flag}", metavar="F", help=help)
    _shared_by_pairs(parser, inputs, "take the options of a saved run")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT", help="a saved result or a batch")
    help = "seg-nrrd (3D Slicer), dicom-seg, mni, tumour-parts, geojson (QuPath) or imagej"
    parser.add_argument("formats", nargs="+", metavar="FORMAT", help=help)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="default: beside the masks"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier exports")


def _follow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("visits", nargs="+", metavar="VISIT", help=f"oldest first; each {_IMAGE}")
    _output(parser, "the folder for lesions.csv, report.html and the numbered lesions")
    inputs = _inputs(parser, {})
    for flag, metavar, help in (
        ("names", "NAME", "what the report calls the visits, such as their dates"),
        ("masks", "F", f"for each visit, {_MASK}; - for the automatic mask"),
    ):
        inputs.add_argument(f"--{flag}", metavar=metavar, help=help, **_SEVERAL)
    help = "for each visit, your own or another tool's lesion mask; - to find the lesions"
    inputs.add_argument("--outlines", "--lesions", metavar="F", help=help, **_SEVERAL)
    parser.add_argument("--subject", default="", metavar="ID", help="the id that heads the report")
    help = "the change in size from which a lesion is enlarging or shrinking (default: 0.2)"
    parser.add_argument("--growth", type=float, metavar="SHARE", help=help)
    _options(parser, CosegOptions, task="change")


def _tiles(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (EXAMPLE LABELS | --model FILE) IMAGE -o OUT [options]"
    help = f"IMAGE is an OME-Zarr folder or a tiled TIFF. Before it, {_PAINTED}"
    parser.add_argument("files", nargs="+", metavar="FILE", help=help)
    _output(parser, "the OME-Zarr folder for the numbered objects and their table")
    help = "for IMAGE, which series, from 1, if it holds several"
    _painted(parser).add_argument("--series", "--series1", help=help, **_NUMBER)


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s EXAMPLE LABELS [EXAMPLE LABELS ...] -o OUT [options]"
    parser.add_argument("files", nargs="*", metavar="FILE", help=_PAINTED)
    _output(parser, "the model's file, such as nuclei.coseg")
    _painted(parser)


def _painted(parser: argparse.ArgumentParser) -> Any:
    inputs = _inputs(parser, {})
    inputs.add_argument("--model", help="a saved model, to which any examples are added", **_FILE)
    help = "LABELS marks all of the object, and 0 is background"
    inputs.add_argument("--full-mask", action="store_true", default=None, help=help)
    help = "the classes that LABELS numbers 1, 2, ..."
    inputs.add_argument("--classes", metavar="NAME", help=help, **_SEVERAL)
    _options(parser, CosegOptions, task="object")
    return inputs


def _shared_by_pairs(parser: argparse.ArgumentParser, inputs: Any, from_help: str) -> None:
    help = "further normal scans, or a folder of them"
    inputs.add_argument("--references", metavar="F", default=[], help=help, **_SEVERAL)
    inputs.add_argument("--model", help="find the object of this saved model", **_FILE)
    inputs.add_argument("--from", dest="saved", metavar="RUN_JSON", help=from_help)
    parser.add_argument("--split", action="store_true", help="part touching regions in the table")
    _options(parser, CosegOptions)


def _demo(parser: argparse.ArgumentParser) -> None:
    help = "write the result here and open no window (with no display: napari-coseg-demo)"
    _output(parser, help, required=False)


def _classify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help=_IMAGE)
    parser.add_argument(
        "other", nargs="?", metavar="OTHER", help="a scan to share the classes with"
    )
    _output(parser, "a folder for labels and classes.csv, or one image file for the labels")
    helps = {"mask": f"{_MASK}, such as a saved residual", "seeds": "strokes, numbered by class"}
    _inputs(parser, {"": "IMAGE", "2": "OTHER"}, *helps, "channels", *PICKS, **helps)
    _options(parser, ClassifyOptions)


def _denoise(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help=_IMAGE)
    _output(parser, "an image file, or a folder for `denoised`")
    _inputs(parser, {"": "IMAGE"}, "mask", *PICKS, mask=_MASK)
    _options(parser, DenoiseOptions)


def _disparity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="LEFT", help=_IMAGE)
    parser.add_argument("other", metavar="RIGHT", help="the right view")
    _output(parser, "an image file, or a folder for `disparity`")
    inputs = _inputs(parser, {"": "LEFT", "2": "RIGHT"}, *PICKS)
    inputs.add_argument("--mask", metavar="F", help=f"{_MASK}, in LEFT")
    _options(parser, DisparityOptions)


def _output(parser: argparse.ArgumentParser, help: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", required=required, type=Path, metavar="OUT", help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in OUT")


def _inputs(parser: Any, images: dict[str, str], *flags: str, **helps: str) -> Any:
    """The group of inputs, with `flags` for each image; `images` names them by a flag's suffix."""
    inputs = parser.add_argument_group("inputs")
    for flag, (suffix, image) in itertools.product(flags, images.items()):
        help, settings = _OF_AN_IMAGE[flag]
        help = f"for {image}, {helps.get(flag, help)}"
        inputs.add_argument(f"--{flag}{suffix}", help=help, **settings)
    help = "the axis that holds channels, where a file does not say; -1 for a 4D NIfTI"
    inputs.add_argument("--channel-axis", help=help, **_NUMBER)
    return inputs


def _options(parser: argparse.ArgumentParser, kind: type[Options], task: str = "") -> None:
    """Flags that are not given leave no attribute, so a saved run's options can show through."""
    groups = {
        title: parser.add_argument_group(title)
        for title in ("settings", "advanced settings", "solver settings")
    }
    schemas = kind.model_json_schema()["properties"]
    for name, field in sorted(kind.model_fields.items(), key=lambda item: item[0] != "task"):
        extra: Any = field.json_schema_extra
        tasks = kind.tasks_of(name)
        if task and (name == "task" or task not in (tasks or [task])):
            continue
        facts = [f"default: {field.default}"]
        if {"minimum", "maximum"} <= (schema := schemas[name]).keys():
            facts.append(f"{schema['minimum']:g} to {schema['maximum']:g}")
        facts += [f"for {' and '.join(tasks)}"] if tasks and not task else []
        settings: dict[str, Any] = {"type": field.annotation, "metavar": "N"}
        if field.annotation is str:
            settings, facts = {"metavar": "TEXT"}, facts[1:]
        elif field.annotation is bool:
            settings = {"action": argparse.BooleanOptionalAction}
        elif choices := get_args(field.annotation):
            settings = {"choices": choices, "type": type(choices[0])}
        group = "" if extra["basic"] else "solver " if extra["solver"] else "advanced "
        groups[f"{group}settings"].add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=f"{field.description} ({'; '.join(facts)})".replace("%", "%%"),
            **settings,
        )
