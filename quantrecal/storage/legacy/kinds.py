"""The records that only files of earlier formats hold."""

from quantrecal.corrections.copula import Copula
from quantrecal.records import Record
from quantrecal.storage.legacy.blend import BoostedLocation, FinishedBlend, ShrunkLocationScale
from quantrecal.storage.legacy.fallback.along_prediction import Fallback
from quantrecal.storage.legacy.fallback.familiarity import Familiarity
from quantrecal.storage.legacy.fallback.known_values import KnownValues
from quantrecal.storage.legacy.streams import MIGRATIONS as MIGRATIONS

_RECORDS: list[type[Record]] = [
    *(FinishedBlend, ShrunkLocationScale, BoostedLocation),
    *(Fallback, Familiarity, KnownValues),
]
RECORDS = {record.kind: record for record in _RECORDS}
# The first copula had only the first three fields, and the defaults of the others change nothing.
RECORDS["copula/1"] = Copula
