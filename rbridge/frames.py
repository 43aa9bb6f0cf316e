"""Data frames between pandas and R, with factors' order and missing values kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rbridge.session import call, function, interface

_INTEGER_NA = np.iinfo(np.int32).min


def to_r(frame: pd.DataFrame) -> Any:
    """An R data frame of the same columns."""
    columns = [_r_column(values) for _, values in frame.items()]
    named = named_list(columns, frame.columns)
    return call(function("list2DF"), named, len(frame))


def to_pandas(frame: Any) -> pd.DataFrame:
    """A pandas frame. Row names that are text become its index."""
    rows = function('function(x) attr(x, "row.names")')(frame)
    index = pd.Index(list(rows)) if _type(rows) == "character" else pd.RangeIndex(len(rows))
    columns = zip(frame.names, frame, strict=True) if len(frame) else ()
    return pd.DataFrame({name: _column(name, values) for name, values in columns}, index=index)


def named_list(values: Any, names: Any) -> Any:
    r = interface()
    return function("`names<-`")(r.baseenv["list"](*values), r.StrSexpVector(list(map(str, names))))


def doubles(values: Any) -> Any:
    array = np.array(values, dtype=np.float64)
    return interface().FloatSexpVector.from_memoryview(array.data)


def arrays(vectors: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of R's numeric vectors and matrices, which outlive R's own."""
    return {name: _array(vector) for name, vector in vectors.items()}


def _array(vector: Any) -> np.ndarray:
    shape = list(function("dim")(vector) or [len(vector)])
    return np.array(function("as.double")(vector)).reshape(shape, order="F")


def _r_column(values: pd.Series) -> Any:
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    kind = pd.api.types.infer_dtype(values.dtype.categories if categorical else values)
    if kind in ("string", "mixed", "mixed-integer"):
        coded = pd.Categorical(values)
        labels = interface().StrSexpVector(list(map(str, coded.categories)))
        positions = doubles(np.where(coded.codes < 0, np.nan, coded.codes + 1.0))
        build = "function(codes, labels, ordered) factor(labels, labels, ordered = ordered)[codes]"
        factor = call(function(build), positions, labels, bool(coded.ordered))
        return factor if categorical else function("as.character")(factor)
    if kind in ("datetime64", "datetime", "date"):
        times = pd.DatetimeIndex(values)
        seconds = (times - pd.Timestamp(0, tz="UTC" if times.tz else None)).total_seconds()
        if times.tz is None:
            return function(".Date")(doubles(seconds / 86400))
        return function(".POSIXct")(doubles(seconds), str(times.tz))
    if kind.startswith("timedelta"):
        raise TypeError(f"The column {values.name!r} holds durations: give numbers in R's units.")
    numbers = doubles(values.to_numpy(np.float64, na_value=np.nan))
    return function("as.logical")(numbers) if kind == "boolean" else numbers


def _column(name: str, values: Any) -> Any:
    classes, kind = tuple(values.rclass), _type(values)
    if "factor" in classes:
        codes = np.array(values, dtype=np.int64)
        levels = list(values.do_slot("levels"))
        known = np.array([isinstance(level, str) for level in levels] + [False])
        # addNA() makes a level of NA, which pandas does not allow.
        ranks = np.where(known, known.cumsum() - 1, -1)
        return pd.Categorical.from_codes(
            ranks[np.where(codes == _INTEGER_NA, 0, codes) - 1],
            [level for level in levels if isinstance(level, str)],
            ordered="ordered" in classes,
        )
    if kind not in ("character", "double", "integer", "logical") or "matrix" in classes:
        raise TypeError(f"The column {name!r} is an R {classes[0]}, which pandas cannot hold.")
    if kind == "character":
        return [text if isinstance(text, str) else None for text in values]
    numbers = np.array(function("as.double")(values))
    missing = np.isnan(numbers)
    numbers[missing] = np.nan
    if "Date" in classes:
        return pd.to_datetime(numbers, unit="D")
    if "POSIXct" in classes:
        zone = function('function(x) c(attr(x, "tzone"), "")[[1]]')(values)[0]
        return pd.to_datetime(numbers, unit="s", utc=True).tz_convert(zone or "UTC")
    if kind == "double":
        return numbers
    native, nullable = (np.int64, "Int64") if kind == "integer" else (np.bool_, "boolean")
    return pd.array(numbers, dtype=nullable) if missing.any() else numbers.astype(native)


def _type(values: Any) -> str:
    return function("typeof")(values)[0]
