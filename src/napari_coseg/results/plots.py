"""The one plotter: matplotlib without pyplot, so that it needs no display and suits any thread."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def new_axes(size: tuple[int, int] = (720, 460), **settings: Any) -> Axes:
    """`size` is in pixels, and `settings` are such as `title`, `xlabel` and `xscale`."""
    from matplotlib.figure import Figure  # half a second, which most runs need not spend

    figure = Figure((size[0] / 100, size[1] / 100), dpi=100, layout="constrained")
    return figure.add_subplot(**settings)


def encode_plot(axes: Axes, kind: str = "png") -> bytes:
    """The figure as a "png" or "svg" file."""
    buffer, figure = io.BytesIO(), axes.get_figure()
    figure.savefig(buffer, format=kind, dpi=100, metadata={"Date": None})  # type: ignore[union-attr]
    return buffer.getvalue()


def inline_svg(axes: Axes) -> str:
    """The figure as an element of a page, where its links work."""
    return "".join(encode_plot(axes, "svg").decode().partition("<svg")[1:])
