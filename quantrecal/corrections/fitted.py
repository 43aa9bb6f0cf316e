"""The whole fitted state of a recalibrator."""

from dataclasses import dataclass, field

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.base_form import BaseForm
from quantrecal.corrections.copula import Copula
from quantrecal.corrections.familiarity import Familiarity
from quantrecal.corrections.online.stream import Stream
from quantrecal.records import Record
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.labels import Labels


@dataclass(frozen=True, eq=False)
class Step(Record):
    """One candidate that the default method tried. No prediction reads this."""

    kind = "step/1"

    name: str
    #: Its weight in the blend.
    share: float
    #: The out-of-fold loss that it removed from the steps before it, as a part of the base's.
    gain: float
    #: How many rows it looks at, if it is local and has a share.
    neighbours: int | None


@dataclass(frozen=True, eq=False)
class Fitted(Record):
    """A correction, how to encode features for it, and an account of its calibration."""

    kind = "fitted/1"

    correction: Correction
    #: None where there are no features.
    encoder: Encoder | None
    #: The calibration rows with weight, and how many independent, equal rows they are worth.
    rows: int
    effective_rows: float
    #: `overlap.row_keys` of the calibration rows, so that they are refused as test rows.
    seen: Array
    steps: tuple[Step, ...] = ()
    #: What was declared or found about the rows' dependence, in words.
    findings: tuple[str, ...] = ()
    #: Which of "time", "cutoff" and "strata" new rows must bring.
    needs: tuple[str, ...] = ()
    #: Whether the time came as plain numbers, rather than as dates or durations.
    time_is_number: bool = True
    #: What a fit with `time` knows of the past, and uses to adjust `correction`.
    stream: Stream | None = None
    #: The form in which `correction` takes its base.
    base_form: BaseForm = field(default_factory=BaseForm)
    #: How the rows depend on each other. None where they are taken as independent.
    copula: Copula | None = None
    #: Where the calibration rows lie. Files of formats 1 and 2 lack it.
    familiarity: Familiarity | None = None
    #: Whether some calibration outcomes were censored, or entered late.
    is_censored: bool = False
    #: The end of their follow-up, past which a forecast keeps the base's hazard.
    follow_up: float | None = None

    @property
    def account(self) -> tuple[str, ...]:
        """The `findings`, and the effective number of rows where it is not the actual one."""
        if self.effective_rows >= self.rows - 0.5:
            return self.findings
        return (*self.findings, f"worth {self.effective_rows:,.0f} independent rows")

    def copula_for(self, groups: Labels | None) -> Copula:
        """The copula of new rows. Those of a series without outcomes share its unknown level."""
        copula = self.copula or Copula(self.effective_rows)
        if self.stream is None or groups is None:
            return copula
        is_new = groups.among(self.stream.names) < 0
        if not is_new.any():
            return copula
        return copula.with_group_effect(is_new * self.stream.between_series)
