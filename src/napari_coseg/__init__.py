"""Find what two scans share and what only one has, by graph-cut cosegmentation."""

from importlib import import_module
from typing import Any

from napari_coseg._base.version import __version__

# Names load on first use, so that napari's plugin discovery and `--help` skip numba and scipy.
_HOMES = {
    "Cancelled": "_base.errors",
    "ClassifyOptions": "tools.options",
    "CosegOptions": "coseg.options",
    "CosegResult": "coseg.result",
    "DenoiseOptions": "tools.options",
    "DisparityOptions": "tools.options",
    "InputError": "_base.errors",
    "PairEnergy": "pair.energy",
    "Progress": "_base.progress",
    "Scan": "scan.scan",
    "Session": "coseg.session",
    "TooLargeError": "_base.errors",
    "as_scan": "scan.inputs",
    "brain_phantom_pair": "io.phantom",
    "classify": "tools.classify.classify",
    "classify_pair": "tools.classify.classify",
    "classify_parts": "tools.classify.classify",
    "add_result": "gui.display",
    "cosegment": "coseg.session",
    "denoise": "tools.denoise",
    "disparity": "tools.disparity",
    "find_regions": "results.regions",
    "list_series": "scan.read",
    "load_result": "results.folder",
    "load_run": "results.runfile",
    "minimize_labels": "multilabel.minimize",
    "minimize_on_forest": "multilabel.forest",
    "multiway_cut": "multilabel.multiway",
    "open_cohort": "cohort",
    "python_call": "results.calls",
    "read_scan": "scan.read",
    "run_cohort": "cohort",
    "save_result": "results.folder",
    "solve": "pair.solve",
    "solve_l1": "pair.l1",
    "solve_lp": "pair.lp",
    "solve_tolerance": "pair.tolerance",
    "view_scan": "scan.views",
    "with_edits": "results.regions",
    "write_image": "scan.write",
}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
