"""Find what two scans share and what only one has, by graph-cut cosegmentation."""

from importlib import import_module
from typing import Any

from napari_coseg.model.version import __version__

# Names load on first use, so that napari's plugin discovery and `--help` skip numba and scipy.
_HOMES = {
    "Cancelled": "model.errors",
    "ClassifyOptions": "model.label_options",
    "CosegOptions": "model.options",
    "CosegResult": "model.results",
    "DenoiseOptions": "model.label_options",
    "DisparityOptions": "model.label_options",
    "InputError": "model.errors",
    "PairEnergy": "pair.energy",
    "Progress": "model.progress",
    "Scan": "model.scan",
    "Session": "tasks.cosegment",
    "TooLargeError": "model.errors",
    "as_scan": "io.inputs",
    "brain_phantom_pair": "io.phantom",
    "classify": "tasks.classify",
    "classify_pair": "tasks.classify",
    "classify_parts": "tasks.classify",
    "add_result": "gui.display",
    "cosegment": "tasks.cosegment",
    "denoise": "tasks.denoise",
    "disparity": "tasks.disparity",
    "find_regions": "io.regions",
    "list_series": "io.read",
    "load_result": "io.results",
    "load_run": "io.runfile",
    "minimize_labels": "multilabel.minimize",
    "minimize_on_forest": "multilabel.forest",
    "multiway_cut": "multilabel.multiway",
    "open_cohort": "cohort",
    "python_call": "io.calls",
    "read_scan": "io.read",
    "run_cohort": "cohort",
    "save_result": "io.results",
    "solve": "pair.solve",
    "solve_l1": "pair.l1",
    "solve_lp": "pair.lp",
    "solve_tolerance": "pair.tolerance",
    "view_scan": "io.grids",
    "with_edits": "io.regions",
    "write_image": "io.write",
}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
