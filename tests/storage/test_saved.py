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
VERSIONS = {"version_1": VERSION_1, "version_2": VERSION_2, "version_3": CASES}
FILES = [(version, name) for version, cases in VERSIONS.items() for name in cases]
#: Their rows are replayed through today's filters, so test_saved_streams.py has these.
REPLAYED = [("version_2", "stream"), ("version_2", "stream_panel")]


@pytest.mark.parametrize(("version", "name"), [each for each in FILES if each not in REPLAYED])
def test_quantiles(version, name):
    case = CASES[name]
    found = case.predict(case.load(SAVED / version / f"{name}.qr"))
    with np.load(SAVED / version / "quantiles.npz") as saved:
        expected = saved[name]
    # From format 3, a mean is solved for, to within 0.003 sd. The quantiles span about 6 sd.
    share = 1e-5 if version in ("version_1", "version_2") else 5e-4
    allowed = share * np.ptp(expected, axis=1, keepdims=True)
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
    assert found == {record.kind for record in (RECORDS | legacy.RECORDS).values()}
