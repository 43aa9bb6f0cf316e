"""Figures as SVG within a page, which colours them for light or dark."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from quantrecal.plots.style import PALETTE, from_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Text stays text, so the browser sets it in its own fonts; the salt makes the file repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "quantrecal"}
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
#: In inches: small enough that the labels can still be read at a phone's width.
_SIZE = (3.7, 3.2)
_VARIABLES = {light: f"var(--qr-{name})" for name, (light, _) in PALETTE.items()}


def draw_inline(drawings: list[Callable[[Axes], object]], same_limits: bool) -> list[str]:
    """An `<svg>` element for each function that draws on axes."""
    figure = from_extra("matplotlib.figure").Figure
    with from_extra("matplotlib.style").context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figures = [figure(_SIZE, layout="constrained") for _ in drawings]
        all_axes = [each.subplots() for each in figures]
        for draw, ax in zip(drawings, all_axes, strict=True):
            draw(ax)
        if same_limits:
            ends = [end for ax in all_axes for end in ax.get_ylim()]
            for ax in all_axes:
                ax.set_ylim(min(ends), max(ends))
        return [_inline(each) for each in figures]


def _inline(figure: Figure) -> str:
    stream = BytesIO()
    figure.savefig(stream, format="svg", dpi=170, transparent=True, metadata=_NO_METADATA)
    root = ElementTree.fromstring(stream.getvalue())
    # The first child holds only a style sheet, which would reach the whole page.
    root.remove(root[0])
    for element in root.iter():
        element.tag = _without_namespace(element.tag)
        element.attrib = {_without_namespace(key): value for key, value in element.items()}
        if element.tag == "g":
            # Every figure numbers its groups alike, and a page's ids must differ.
            element.attrib.pop("id", None)
        if css := element.get("style"):
            element.set("style", re.sub("#[0-9a-f]{6}", _as_variable, css))
    return ElementTree.tostring(root, encoding="unicode")


def _as_variable(colour: re.Match[str]) -> str:
    return _VARIABLES.get(colour[0], colour[0])


def _without_namespace(name: str) -> str:
    return name.rpartition("}")[2]
