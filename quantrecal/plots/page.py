"""One self-contained HTML page: verdicts, then figures."""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from io import BytesIO
from typing import Any, NamedTuple

from quantrecal.plots.style import from_extra

# Text stays text, so the browser sets it in its own fonts; the salt makes the file repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "quantrecal"}


class Verdict(NamedTuple):
    calibrated: bool | None
    headline: str
    statements: list[str]
    notes: list[str]


class Panel(NamedTuple):
    caption: str
    #: Draws on the axes that it is given.
    draw: Callable[[Any], Any]


class Section(NamedTuple):
    heading: str
    text: str
    panels: list[Panel]
    #: Whether the panels have the same axes, to be compared by eye.
    same_limits: bool = False


def render_page(
    title: str, verdicts: dict[str, Verdict], sections: list[Section], standalone: bool
) -> str:
    """A whole document, or a fragment whose style reaches nothing else in a notebook."""
    environment = from_extra("jinja2").Environment(autoescape=True, trim_blocks=True)
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    drawn = [(section, _images(section)) for section in sections]
    return template.render(title=title, verdicts=verdicts, sections=drawn, standalone=standalone)


def _images(section: Section) -> list[str]:
    """Each panel as an SVG in base 64."""
    figure = from_extra("matplotlib.figure").Figure
    with from_extra("matplotlib.style").context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        drawn = [
            p.draw(figure((4.8, 3.2), layout="constrained").subplots()) for p in section.panels
        ]
        images = []
        for ax in drawn:
            if section.same_limits:
                ends = [end for other in drawn for end in other.get_ylim()]
                ax.set_ylim(min(ends), max(ends))
            stream = BytesIO()
            ax.figure.savefig(
                stream, format="svg", dpi=170, metadata={"Date": None, "Creator": None}
            )
            images.append(b64encode(stream.getvalue()).decode())
    return images
