"""Match a table's columns to those on which an estimator was fitted."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.compose import ColumnTransformer

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.by_package import booster_for
from quantrecal.frames import Table


class FittedColumns:
    """What the first estimator to see X knows of its columns: names, a number, or nothing."""

    def __init__(self, estimator: Model) -> None:
        self.width: int | None
        booster = booster_for(estimator)
        self.is_booster = booster is not None
        if booster is not None:
            names, self.width = booster.columns()
        else:
            names = getattr(estimator, "feature_names_in_", None)
            self.width = getattr(
                estimator, "n_features_in_", getattr(estimator, "n_features", None)
            )
        self.names = None if names is None else list(names)
        #: The names that matter, which leaves out those that a ColumnTransformer drops.
        self.used = self.names
        if self.names and isinstance(estimator, ColumnTransformer):
            self.used = _used_by(estimator, self.names)
        self.transforms = not hasattr(estimator, "predict")
        self.by_position = self.names is None and self.width is not None

    def match(self, X: Table) -> tuple[Table, Table]:
        """X as the estimator takes it, and the covariates in it."""
        frame = frames.as_pandas(X) if self.width else None
        if frame is None:
            return self._match_array(X)
        if self.names is None or self.used is None:
            self._check_width(frame.shape[1])
            named = any(isinstance(name, str) for name in frame.columns)
            return frame.to_numpy() if named else frame, frame
        if self.is_booster:
            # Boosters make names text, and LightGBM turns spaces into underscores.
            spellings = {str(name).replace(" ", "_"): name for name in frame.columns}
            spellings |= {str(name): name for name in frame.columns}
            covariates = frames.select(frame, [spellings.get(name, name) for name in self.names])
            return covariates, covariates
        covariates = frames.select(frame, self.used)
        if self.transforms and _is_other_frame(X) and set(self.names) <= set(frame.columns):
            # A transformer may run the user's own code, written for this library's frames.
            return nw.from_native(X).select(self.names).to_native(), covariates
        if self.used != self.names:
            return covariates.reindex(columns=self.names), covariates
        return covariates, covariates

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


def _is_other_frame(X: Table) -> bool:
    return nw.dependencies.is_into_dataframe(X) and not isinstance(X, pd.DataFrame)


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
