"""Choose what a diagnosis's report shows, and say how to read it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd

from quantrecal import plots
from quantrecal.diagnostics import summary
from quantrecal.diagnostics.columns import Binned, describe
from quantrecal.diagnostics.tables import Tables
from quantrecal.diagnostics.wording import Response
from quantrecal.plots.page import Page, Panel, Section, Verdict, render_page
from quantrecal.plots.style import MOST_TICKS

#: Columns without a fault are shown only to make up this many.
_FEWEST_COLUMNS = 3
#: More rows than this would hide each other in a figure of their intervals.
_FAN_ROWS = 400
#: A map over two columns that are more alike than this would be a line.
_TOO_ALIKE = 0.8
_STAGES = {"model": "", "before": ", before recalibration", "after": ", after recalibration"}


def render_report(
    title: str,
    tables: Tables,
    verdicts: dict[str, Verdict],
    caveats: list[str],
    response: Response,
    standalone: bool,
) -> str:
    """`caveats` are for every reader, and stand above the answers."""
    assessments, regions = tables.assessments, tables.regions()
    level = f"{100 * (1 - tables.rows.miss_rate):.6g}%"
    answers = [summary.answer(name, each, response) for name, each in assessments.items()]
    if "before" in assessments:
        answers.append(summary.gain(assessments["before"], assessments["after"], response))
    has_totals = any(
        abs(finding.measures.total_size[0]) > 1
        for each in assessments.values()
        for finding in each.found.faults
    )
    figures = _Figures(tables, response, level)
    if is_exact := tables.rows.outcome.is_exact:
        scores = summary.scores(regions, response, level)
        sections = [figures.along_columns(), figures.intervals(), *figures.misses()]
    else:
        scores = summary.censored_scores(regions, level)
        sections = [*figures.survival(), figures.along_columns()]
    page = Page(
        title=title,
        subtitle=f"Forecasts of {response.name}, checked on {regions['rows'][0]:,} rows",
        caveats=caveats,
        answers=answers,
        scores=scores,
        terms=_terms(tables, level),
        places=summary.places(regions, response, has_totals, is_exact),
        sections=sections,
        verdicts=verdicts,
        appendix=figures.all_rows(),
    )
    return render_page(page, standalone)


def _terms(tables: Tables, level: str) -> str:
    said = (
        f"A forecast is a prediction with an interval that should hold the outcome {level} of the "
        "time. It is right, or calibrated, if it leans neither high nor low and its intervals "
        "hold as often as they claim, for every kind of row."
    )
    if tables.rows.outcome.is_exact:
        said += " The typical error is the predictions' root mean square error."
    else:
        said += " Where only an outcome's range is known, the forecast says where in it that lies."
    if any(evidence.dist.has_atoms for evidence in tables.forecasts.values()):
        said += " In shares, an outcome at the very end of its interval counts as partly inside."
    return said


class _Figures:
    """Each method gives a section of the page."""

    def __init__(self, tables: Tables, response: Response, level: str) -> None:
        self.tables, self.rows, self.response, self.level = tables, tables.rows, response, level
        timelines = [each.timeline for each in tables.forecasts.values() if each.timeline]
        self.time = [each.column for each in timelines if each.column in self.rows.columns][:1]
        self.blamed = [
            column
            for assessment in tables.assessments.values()
            for finding in assessment.found.regions
            for column, _, _ in finding.region
        ]
        self.prediction = self.rows.predicted[0]
        columns = [*self.time, *self.blamed, self.prediction, *self.rows.columns]
        #: Every column, the most telling first.
        self.ranked = list(dict.fromkeys(columns))
        self.numbers = [c for c in self.ranked if c in self.rows.given and c.edges]

    def along_columns(self) -> Section:
        varied = [column for column in self.ranked if column.distinct > 1] or [self.prediction]
        panels = []
        for column in varied[: max(_FEWEST_COLUMNS, len({*self.time, *self.blamed}))]:
            label = self._label(column)
            bias = self._labelled(self.tables.bias(column.name, MOST_TICKS), column)
            coverage = self._labelled(self.tables.coverage(column.name, MOST_TICKS), column)
            spells = self.tables.spells(column.name)
            panels += [
                Panel(
                    f"Too high or too low, by {label}",
                    f"Above the line, predictions of {self.response.name} were too high, and below "
                    "it too low. One sd is the error that the model itself expects.",
                    partial(plots.bias, bias, spells=spells),
                ),
                Panel(
                    f"Outcomes inside their interval, by {label}",
                    f"Points should lie near the line at {self.level}. Below it the intervals miss "
                    "too often, and above it they are wider than they need be.",
                    partial(plots.coverage, coverage, spells=spells),
                ),
            ]
        text = (
            "Each point is a group of rows. Chance alone keeps 19 points in 20 within the band of "
            "their own colour, so look for runs of solid points, which lie outside it."
        )
        if "after" in self.tables.forecasts:
            text += " The band for after also allows for the luck of the calibration rows."
        return Section("The errors, group by group", text, panels)

    def intervals(self) -> Section:
        is_lone = len(self.rows.given) == len(self.numbers) == 1
        along = (self.time or (self.numbers if is_lone else [self.prediction]))[0]
        table = self._labelled(self.tables.fan(along.name, _FAN_ROWS), along)
        reading = (
            "Each upright stroke is one row's interval. Dots are outcomes inside it, and "
            "triangles are those that it missed."
        )
        table = table.assign(response=self.response.given_name or "outcome")
        draw = partial(plots.fan, spells=self.tables.spells(along.name))
        panels = _each_forecast(draw, table, "Intervals and outcomes", reading)
        return Section("The forecasts, row by row", self._drawn(table), panels, same_limits=True)

    def survival(self) -> list[Section]:
        """One section, if the outcomes are right-censored."""
        if not self.rows.outcome.is_right_censored:
            return []
        reading = "A forecast that runs above the steps expects too few events."
        panels = [
            Panel(f"Survival: {where}", reading, partial(plots.survival, part))
            for where, part in self.tables.survival().groupby("where", sort=False)
        ]
        text = (
            "The steps are the share of rows still without an event, as Kaplan and Meier estimate "
            "it from censored times. The lines are the forecasts' average for the same rows."
        )
        return [Section("Predicted and observed survival", text, panels)]

    def misses(self) -> list[Section]:
        """One section, if there is a faulty box or there are two numbers to make a map of."""
        if self.tables.boxes:
            x, y, *_ = (column for column, _, _ in self.tables.boxes[0])
        elif len(self.numbers) >= 2:
            x, *others = self.numbers
            y = next((column for column in others if x.likeness(column) <= _TOO_ALIKE), others[0])
        else:
            return []
        table = self.tables.misses(x.name, y.name)
        reading = (
            "Triangles should be spread like the grey dots. A patch of one kind marks rows that "
            "the model gets wrong."
        )
        if self.tables.boxes:
            reading += f" The frame is around the rows with {describe(self.tables.boxes[0])}."
        panels = _each_forecast(plots.misses, table, f"Misses by {x.name} and {y.name}", reading)
        return [Section("Where the intervals miss", self._drawn(table), panels)]

    def all_rows(self) -> Section:
        histogram = Panel(
            "PIT histogram",
            "It should be flat, within its band. A hump means that the forecasts are too wide, a U "
            "too narrow, and a slope that they lean one way.",
            partial(plots.pit_histogram, self.tables.pit_histogram()),
        )
        curve = Panel(
            "Calibration curve",
            "It should follow the diagonal: 30% of outcomes should fall at or below the forecasts' "
            "30% quantile, and so on. Above the diagonal, those quantiles are too high.",
            partial(plots.calibration_curve, self.tables.calibration_curve()),
        )
        text = (
            "A row's PIT (probability integral transform) is the chance that its forecast gave to "
            "an outcome at or below the real one. Right forecasts spread these evenly from 0 to 1."
        )
        return Section("All rows together", text, [histogram, curve])

    def _label(self, column: Binned) -> str:
        """Before and after share their bins, so a prediction is always the original model's."""
        if column in self.rows.predicted and "after" in self.tables.forecasts:
            return f"the original {column.name}"
        return column.name

    def _labelled(self, table: pd.DataFrame, column: Binned) -> pd.DataFrame:
        along = table["along"].iloc[0].replace(column.name, self._label(column), 1)
        return table.assign(along=along)

    def _drawn(self, table: pd.DataFrame) -> str:
        drawn, rows = table["row"].nunique(), (self.rows.weights > 0).sum()
        if drawn == rows:
            return f"All {rows:,} rows are drawn."
        return f"An even sample is drawn: {drawn:,} of the {rows:,} rows."


def _each_forecast(
    draw: Callable[..., object], table: pd.DataFrame, caption: str, reading: str
) -> list[Panel]:
    return [
        Panel(caption + _STAGES[name], reading, partial(draw, part))
        for name, part in table.groupby("forecast", sort=False)
    ]
