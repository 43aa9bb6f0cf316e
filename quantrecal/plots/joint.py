"""The figure and the page for several responses."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

import pandas as pd

from quantrecal.plots import style
from quantrecal.plots.page import Panel, Verdict
from quantrecal.plots.svg import draw_inline

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def region(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From a grid of `x`, `y` and `inside`, with each axis's `_name` and `_observed` value."""
    first = table.iloc[0]
    ax = style.axes(ax, first["x_name"], first["y_name"])
    entries: list[Artist] = []
    for part, look in style.forecasts(table):
        grid = part.pivot_table("inside", index="y", columns="x").astype(float)
        if min(grid.shape) > 1 and 0 < grid.to_numpy().mean() < 1:
            drawn = grid.columns, grid.index, grid
            ax.contourf(*drawn, levels=[0.5, 1.5], colors=[look["color"]], alpha=0.12)
            ax.contour(*drawn, levels=[0.5], colors=[look["color"]], linewidths=1.4)
        else:
            # A response that is all but certain leaves the region no area.
            ax.plot(*part.loc[part["inside"], ["x", "y"]].to_numpy().T, color=look["color"])
        entries += ax.plot([], [], **look)
    outcome = first["x_observed"], first["y_observed"]
    entries += ax.plot(*outcome, "o", color=style.INK, markersize=4, label="observed")
    # The grid reaches far beyond the regions.
    shown = pd.concat(
        [table.loc[table["inside"], ["x", "y"]], pd.DataFrame([outcome], columns=["x", "y"])]
    )
    ax.ignore_existing_data_limits = True
    ax.update_datalim(shown.to_numpy())
    ax.use_sticky_edges = False
    ax.autoscale_view()
    return style.key(ax, entries, lines=1)


def render_joint_page(
    title: str, verdict: Verdict, panel: Panel | None, reports: list[str], standalone: bool
) -> str:
    """The joint verdict and figure, above each response's own report, whose style they share."""
    jinja2 = style.from_extra("jinja2")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    source = files(__package__).joinpath("joint_report.html").read_text("utf-8")
    return environment.from_string(source).render(
        title=title,
        verdict=verdict,
        panel=panel,
        image=panel and draw_inline([panel.draw], same_limits=False)[0],
        reports=reports,
        standalone=standalone,
    )
