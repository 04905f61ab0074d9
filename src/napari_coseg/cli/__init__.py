"""The `napari-coseg` command."""

from __future__ import annotations

import gc
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg.cli.parser import build_parser

BAD_INPUT, INTERRUPTED = 2, 130


def command() -> None:
    """`main` as a process of its own."""
    # Importing and compiling make millions of objects, which the collector would walk many times.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()  # and once more on the way out
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 if some pairs of a batch failed, or 2 for bad input."""
    arguments = build_parser().parse_args(argv)
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):  # a pipe on Windows cannot spell every name
            stream.reconfigure(errors="backslashreplace")
    for library in "tifffile", "nibabel.global":  # they log the damage that our message names
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:  # numpy and the rest load only now, so that --help is quick
        module = import_module(f"{__name__}.{arguments.module}")
        return getattr(module, arguments.command)(arguments) or 0
    except (InputError, OSError, MemoryError) as error:
        print(f"napari-coseg: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return BAD_INPUT
    except (KeyboardInterrupt, Cancelled):
        print("napari-coseg: stopped", file=sys.stderr)
        return INTERRUPTED
