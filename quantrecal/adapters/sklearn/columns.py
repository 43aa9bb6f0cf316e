"""Match a table's columns to those on which an estimator was fitted."""

from collections.abc import Hashable

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.compose import ColumnTransformer

from quantrecal import frames
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.frames import Table


class FittedColumns:
    """What the first estimator to see X knows of its columns: names, a number, or nothing."""

    def __init__(self, first: Regressor) -> None:
        estimator = first.model
        self.names, self.width = first.columns()
        #: The names that matter, which leaves out those that a ColumnTransformer drops.
        self.used = self.names
        if self.names and isinstance(estimator, ColumnTransformer):
            self.used = _used_by(estimator, self.names)
        self.converts = first.converts_frames
        #: A transformer or another package's model may run code written for one library's frames.
        self.keeps_library = not (first.is_sklearn and hasattr(estimator, "predict"))
        self.takes_arrow = not isinstance(estimator, ColumnTransformer)
        #: Whether it is unknown which kinds of table the estimator takes.
        self.is_unknown = not (first.is_sklearn or self.converts)
        self.by_position = self.names is None and (self.width is not None or first.takes_matrix)

    def match(self, X: Table) -> tuple[Table, Table]:
        """X as the estimator takes it, and the covariates in it."""
        frame = frames.as_pandas(X) if self.width else None
        if frame is None:
            return self._match_array(X)
        if self.names is None or self.used is None:
            self._check_width(frame.shape[1])
            if self.converts:
                return frame.set_axis(range(frame.shape[1]), axis=1), frame
            named = any(isinstance(name, str) for name in frame.columns)
            return frame.to_numpy() if named else frame, frame
        if self.converts:
            covariates = frames.select(frame, _as_spelled(self.names, frame.columns.tolist()))
            return covariates, covariates
        covariates = frames.select(frame, self.used)
        if self._keeps(X) and set(self.names) <= set(frame.columns):
            return frames.select_native(X, self.names), covariates
        if self.used != self.names:
            return covariates.reindex(columns=self.names), covariates
        return covariates, covariates

    def second_choice(self, X: Table, table: Table, covariates: Table) -> Table | None:
        """What to hand an estimator that fails on `match`'s table, if anything.

        One without names may have been fitted on a frame all the same, and one with names may
        take only pandas.
        """
        if not (self.is_unknown and frames.column_names(X)):
            return None
        other = X if self.names is None else covariates
        return None if other is table else other

    def _keeps(self, X: Table) -> bool:
        """Whether X is another library's frame, and is better handed on as one."""
        if not (self.keeps_library and frames.is_foreign(X)):
            return False
        return self.takes_arrow or not nw.dependencies.is_pyarrow_table(X)

    def _match_array(self, X: Table) -> tuple[Table, Table]:
        if sparse.issparse(X):
            X = X.tocsr()
        elif self.width is not None:
            if isinstance(X, list):
                X = pd.DataFrame(X).to_numpy()
            if self.width == 1 and np.ndim(X) == 1:
                X = np.reshape(X, (-1, 1))
        if self.width is not None:
            if np.ndim(X) < 2:
                raise ValueError(
                    f"X must be rows by {self.width} columns, but its shape is {np.shape(X)}. "
                    "Reshape your data with X.reshape(1, -1) if it is one row."
                )
            self._check_width(np.shape(X)[1])
        if self.names is None or sparse.issparse(X):
            return X, X
        frame = pd.DataFrame(X, columns=self.names, copy=False)
        return self.match(frame.infer_objects() if (frame.dtypes == "object").any() else frame)

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(
                f"X must have the {self.width} columns that the model was fitted on, in the same "
                f"order, but it has {width}."
            )


def _as_spelled(names: list[str], present: list[Hashable]) -> list[Hashable]:
    """Boosters make names text. LightGBM replaces spaces, and XGBoost joins a name's levels."""
    spellings = {str(name).replace(" ", "_"): name for name in present}
    spellings |= {" ".join(map(str, name)): name for name in present if isinstance(name, tuple)}
    spellings |= {str(name): name for name in present}
    return [spellings.get(name, name) for name in names]


def _used_by(transformer: ColumnTransformer, names: list[str]) -> list[str]:
    used: set[str] = set()
    for _, step, columns in transformer.transformers_:
        if step != "drop":
            used.update(_selected(columns, names))
    return [name for name in names if name in used]


def _selected(columns: ArrayLike | slice, names: list[str]) -> pd.Series:
    """The names that a ColumnTransformer's step picks: by name, by position, or by a mask."""
    header = pd.Series(names, index=names)
    key = columns if isinstance(columns, slice) else np.ravel(columns).tolist()
    labels = [key.start, key.stop] if isinstance(key, slice) else key
    by_name = any(isinstance(label, str) for label in labels)
    return header.loc[key] if by_name else header.iloc[key]
