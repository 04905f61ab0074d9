"""run.json: everything that repeats a run, and what came of it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.version import __version__
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.calls import python_call
from napari_coseg.results.recipes import INPUTS, describe, rebuild, saved_input
from napari_coseg.results.tables import plain_unit, size_unit
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import default_suffix, encode_image

__all__ = ["RUN_FILE", "SavedRun", "load_options", "load_run", "python_call"]

RUN_FILE = "run.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A run's inputs and options. `cosegment(**saved.arguments)` repeats it."""

    case: Case
    options: CosegOptions
    split: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        return {**self.case.arguments, "options": self.options}


def encode_json(content: dict[str, Any]) -> bytes:
    """A stored record, with its format and software versions."""
    stamped = {"format_version": FORMAT_VERSION, "software_version": __version__, **content}
    return json.dumps(stamped, indent=1, default=lambda value: value.tolist()).encode() + b"\n"


def read_json(path: Path) -> dict[str, Any]:
    """A record that `encode_json` wrote."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Mend it or save it again.") from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} has no format_version, so napari-coseg did not write it.")
    if str(content["format_version"]) != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {content['format_version']!r}, but this napari-coseg "
            f"reads version {FORMAT_VERSION}. Upgrade napari-coseg."
        )
    return content


def encode_run(result: CosegResult, folder: Path, split: bool) -> dict[str, bytes]:
    """run.json and, before it, the copies of inputs that it refers to, by relative path."""
    files: dict[str, bytes] = {}

    def described(scans: tuple[Scan, ...], name: str) -> list[dict[str, Any]]:
        return [describe(scan, f"{name}_{n}", folder, files) for n, scan in enumerate(scans, 1)]

    inputs: dict[str, Any] = {}
    for i, scan in enumerate(result.scans):
        inputs[f"image{i + 1}"] = describe(scan, f"image{i + 1}", folder, files)
        for kind, labels in (
            ("mask", result.case.subjects[i].mask),
            ("seeds", result.case.subjects[i].seeds),
        ):
            if labels is not None:
                name = inputs[f"{kind}{i + 1}"] = f"{INPUTS}/{kind}{i + 1}{default_suffix(scan)}"
                files[name] = encode_image(name, labels, scan)
        inputs[f"features{i + 1}"] = described(result.case.subjects[i].features, f"features{i + 1}")
    inputs["references"] = described(tuple(map(as_scan, result.case.references)), "reference")
    scalars = ("energy", "lower_bound", "gap", "roof_bound", "roof_exact", "inconsistent_share")
    record = {
        "options": result.options.model_dump(),
        "split": split,
        **{name: getattr(result, name) for name in (*scalars, "residual_volume")},
        "units": [plain_unit(size_unit(scan.unit, scan.ndim)) for scan in result.scans],
        "non_finite": result.non_finite,
        "edited": result.edited,
        "notes": [without_names(note, result) for note in result.notes],
        "inputs": inputs,
        "lambda_curve": result.lambda_curve,
        "histograms": vars(result.histograms),
    }
    return {**files, RUN_FILE: encode_json(record)}


def without_names(text: str, result: CosegResult) -> str:
    """A message without those scan names that are also the patient's."""
    for number, scan in enumerate((*result.scans, *map(as_scan, result.case.references)), 1):
        if scan.metadata.get("path_names_patient"):
            text = text.replace(scan.name, f"image {number}")
    return text


def run_path(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / RUN_FILE if path.is_dir() else path


def load_options(path: str | os.PathLike[str]) -> CosegOptions:
    """The options of a run.json, or of the result folder that holds one."""
    path = run_path(path)
    with naming_faults(path):
        return CosegOptions(**read_json(path)["options"])


def load_run(path: str | os.PathLike[str]) -> SavedRun:
    """Everything that a saved run was given. An input file that has changed since is refused."""
    path = run_path(path)
    record, folder = read_json(path), path.parent
    with naming_faults(path):
        inputs = record["inputs"]
        scans = tuple(rebuild(inputs[f"image{n}"], f"image {n}", folder) for n in (1, 2))

        def labels(name: str, scan: Scan) -> np.ndarray | None:
            if not inputs.get(name):
                return None
            return as_labels(saved_input(folder, inputs[name]), scan, f"The saved {name}")

        def images(name: str) -> tuple[Scan, ...]:
            return tuple(rebuild(recipe, name, folder) for recipe in inputs[name])

        subjects = tuple(
            Subject(
                scan, labels(f"mask{n}", scan), labels(f"seeds{n}", scan), images(f"features{n}")
            )
            for n, scan in enumerate(scans, 1)
        )
        return SavedRun(Case(subjects, images("references")), load_options(path), record["split"])


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Turns whatever a mangled record causes into a message."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} lacks the entry {error}. Save the run again.") from error
    except (TypeError, ValueError, IndexError, AttributeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}). Save the run again.") from error
