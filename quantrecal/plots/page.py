"""One self-contained HTML page: answers, a table of faults, figures, and then the tests."""

from __future__ import annotations

from collections.abc import Callable
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from quantrecal.plots import style
from quantrecal.plots.svg import draw_inline

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Answer(NamedTuple):
    #: The forecast that it is about, or "gain".
    about: str
    question: str
    word: str
    text: str


class Place(NamedTuple):
    where: str
    note: str
    #: Each forecast's mean error, any total, coverage and fault there.
    lines: dict[str, list[str]]


class Verdict(NamedTuple):
    headline: str
    statements: list[str]
    notes: list[str]


class Panel(NamedTuple):
    caption: str
    #: How to read it.
    reading: str
    draw: Callable[[Axes], object]


class Section(NamedTuple):
    heading: str
    text: str
    panels: list[Panel]
    #: Whether the panels have the same axes, to be compared by eye.
    same_limits: bool = False


class Page(NamedTuple):
    """Its parts, from the top. All text is escaped."""

    title: str
    subtitle: str
    caveats: list[str]
    answers: list[Answer]
    #: Each score's name, and its value for each forecast.
    scores: dict[str, list[str]]
    terms: str
    places: list[Place]
    sections: list[Section]
    verdicts: dict[str, Verdict]
    appendix: Section


def render_page(page: Page, standalone: bool) -> str:
    """A whole document, or a fragment whose style reaches nothing else in a notebook."""
    jinja2 = style.from_extra("jinja2")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    source = files(__package__).joinpath("report.html").read_text("utf-8")
    return environment.from_string(source).render(
        page=page, standalone=standalone, palette=style.PALETTE, images=_images
    )


def _images(section: Section) -> list[str]:
    return draw_inline([panel.draw for panel in section.panels], section.same_limits)
