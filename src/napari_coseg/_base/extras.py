"""Libraries that only some users install."""

from importlib import import_module
from types import ModuleType

from napari_coseg._base.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """The module, or an `InputError` that says which extra `purpose` (a noun phrase) needs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module}, which the {extra} extra installs. In your clone of "
            f'napari-coseg, run: pip install ".[{extra}]"'
        ) from None
