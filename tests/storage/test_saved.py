"""The files of every format keep their forecasts, and together they hold every kind of record."""

from pathlib import Path

import numpy as np
import pytest

from quantrecal.records import Record
from quantrecal.storage import archive, values
from quantrecal.storage.kinds import RECORDS
from quantrecal.storage.legacy import kinds as legacy
from tests.saved.cases import CASES, VERSION_1, VERSION_2

SAVED = Path(__file__).parents[1] / "saved"
FILES = [("version_1", name) for name in VERSION_1] + [("version_2", name) for name in VERSION_2]
NEWER_THAN_THE_FILES = {
    "cancelling/1",
    "blend/2",
    "location_scale/2",
    "fallback/2",
    "familiarity/2",
    "ranges/1",
    "label/1",
    "label_effect/1",
    "rescaled/1",
    "sizes/1",
    "by_unit/1",
    "known_units/1",
    "held_mean/1",
    "mean_estimate/1",
    "factor/1",
    "coupling/1",
    "response_copula/1",
}


# A stream's rows are replayed through today's filters, so test_saved_streams.py has those.
@pytest.mark.parametrize(("version", "name"), [each for each in FILES if "stream" not in each[1]])
def test_quantiles(version, name):
    case = CASES[name]
    found = case.predict(case.load(SAVED / version / f"{name}.qr"))
    with np.load(SAVED / version / "quantiles.npz") as saved:
        expected = saved[name]
    allowed = 1e-5 * np.ptp(expected, axis=1, keepdims=True)
    assert (abs(found - expected) <= allowed).all()


def kinds_in(value):
    if isinstance(value, Record):
        return {value.kind} | kinds_in(value.state())
    if isinstance(value, dict):
        return kinds_in(list(value.values()))
    if isinstance(value, list | tuple):
        return set().union(*map(kinds_in, value))
    return kinds_in(value.fitted_) if hasattr(value, "fitted_") else set()


def test_every_kind_of_record_is_in_some_file():
    found = set()
    for version, name in FILES:
        with (SAVED / version / f"{name}.qr").open("rb") as stream:
            found |= kinds_in(values.decode(*archive.read(stream)))
    assert (
        found
        == {record.kind for record in (RECORDS | legacy.RECORDS).values()} - NEWER_THAN_THE_FILES
    )
