"""HTML pages, in which users' text stays text."""

from __future__ import annotations

from functools import cache
from typing import Any

import jinja2

from napari_coseg._base.version import __version__
from napari_coseg.results.tables import amount_text


def render(package: str, template: str, /, **values: Any) -> bytes:
    """A file of the package's `templates` folder. It may use `version` and the filter `amount`."""
    page = _environment(package).get_template(template).render(version=__version__, **values)
    return page.encode(errors="replace")


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(package), autoescape=True)
    environment.filters["amount"] = amount_text
    return environment
