"""The design matrix of a statsmodels formula, under either of its engines."""

import ast
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.frames import Table

_ARRAYS = (list, np.ndarray, pd.Series, pd.Categorical, pd.DataFrame)
#: About this many training rows show whether a term depends on the other rows in its batch.
_TRIAL_ROWS = 40


class FormulaDesign:
    """Reads new rows as the formula read the training rows."""

    def __init__(self, spec: Any, data: Table) -> None:
        """`spec` is the engine's parsed right side, and `data` what it was fitted to."""
        self.engine = _Patsy(spec) if hasattr(spec, "factor_infos") else _Formulaic(spec)
        self.columns = list(spec.column_names)
        training = frames.as_pandas(data)
        if training is None:
            raise TypeError("The formula must have been fitted to a data frame.")
        #: The training values of each raw covariate.
        self.training = self.engine.covariates(training)
        self.coded = {name for code in self.engine.codes for name in _declared_categories(code)}
        if not all(code.isidentifier() for code in self.engine.codes):
            self._check_rows_stand_alone()

    def read(self, X: Table) -> tuple[Array, pd.DataFrame | None]:
        """The design matrix, and the raw covariates with the types that they had in training."""
        frame = frames.as_pandas(X)
        if frame is None:
            raise TypeError(
                f"X must be a data frame with the columns {list(self.training)}, since the model "
                f"has a formula, but it is a {type(X).__name__}."
            )
        chosen = frames.select(frame, self.training)
        columns = {name: self._as_in_training(name, values) for name, values in chosen.items()}
        covariates = pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
        matrix = self.engine.matrix(covariates) if len(frame) else np.empty((0, len(self.columns)))
        for name in self.coded & columns.keys():
            covariates[name] = covariates[name].astype("category")
        return matrix, covariates if columns else None

    def _as_in_training(self, name: Hashable, values: pd.Series) -> Any:
        dtype = self.training[name].dtype
        if len(missing := np.flatnonzero(values.isna())):
            raise ValueError(
                f"The column {name!r} of X has a missing value (NaN) in row {missing[0]} "
                f"({len(missing)} in all). The model cannot predict such rows: drop or fill them."
            )
        if isinstance(dtype, pd.CategoricalDtype):
            return pd.Categorical.from_codes(
                level_codes(name, values, dtype.categories), dtype=dtype
            )
        if dtype.kind not in "biuf":
            return values.astype(dtype).reset_index(drop=True)
        if dtype.kind in "iu" and values.dtype.kind in "iu":
            return values.to_numpy(np.int64)
        numbers = checks.numbers(f"The column {name!r} of X", values)
        if dtype.kind == "b":
            return level_codes(name, pd.Series(numbers), [0, 1]).astype(bool)
        whole = dtype.kind in "iu" and np.isfinite(numbers).all() and (numbers % 1 == 0).all()
        return numbers.astype(np.int64) if whole else numbers

    def _check_rows_stand_alone(self) -> None:
        """Refuse a term such as I(x - x.mean()), which would use the new rows' mean."""
        sample = pd.DataFrame(self.training)
        sample = sample.iloc[:: max(1, len(sample) // _TRIAL_ROWS)].dropna().reset_index(drop=True)
        try:
            together = self.engine.matrix(sample)
            halves = (sample.iloc[: len(sample) // 2], sample.iloc[len(sample) // 2 :])
            apart = np.vstack([self.engine.matrix(half) for half in halves])
        except ValueError:  # These rows were outside the subset that the model was fitted to.
            return
        differs = ~np.isclose(together, apart, rtol=1e-6, atol=1e-12, equal_nan=True).all(axis=0)
        if differs.any():
            raise ValueError(
                f"The term {self.columns[differs.argmax()]!r} depends on the "
                "other rows in a batch, so it means something else on new data. Compute it as a "
                "column before fitting, or use center(), which remembers the training rows."
            )


class _Patsy:
    def __init__(self, spec: Any) -> None:
        self.spec = spec
        self.codes = [factor.name() for factor in spec.factor_infos]

    def covariates(self, training: pd.DataFrame) -> dict[Hashable, pd.Series]:
        """A variable that came from the caller's namespace with one value a row is one too."""
        found: dict[Hashable, pd.Series] = {}
        for factor, info in self.spec.factor_infos.items():
            scope = info.state["eval_env"].namespace
            for name in _variables(factor.name()):
                if name in training:
                    found[name] = training[name].reset_index(drop=True)
                elif isinstance(value := scope.get(name), _ARRAYS) and len(value) == len(training):
                    if np.ndim(value) > 1:
                        raise ValueError(
                            f"The formula reads the table {name!r} from outside its data, so new "
                            "rows cannot take its place. Write the formula with column names."
                        )
                    found[name] = pd.Series(value).reset_index(drop=True)
        return found

    @np.errstate(all="ignore")
    def matrix(self, rows: pd.DataFrame) -> Array:
        """patsy's own builder looks categories up one row at a time, and drops rows with NaN."""
        values = {f: self._evaluate(info, rows) for f, info in self.spec.factor_infos.items()}
        blocks = []
        for subterm in (part for parts in self.spec.term_codings.values() for part in parts):
            block = np.ones((1, len(rows)))
            for factor in subterm.factors:
                contrast = subterm.contrast_matrices.get(factor)
                columns = contrast.matrix.T.take(values[factor], 1) if contrast else values[factor]
                # In an interaction, the columns of the leftmost factor vary fastest.
                block = (columns[:, None] * block).reshape(-1, len(rows))
            blocks.append(block)
        return np.vstack(blocks).T

    def _evaluate(self, info: Any, rows: pd.DataFrame) -> Array:
        """A factor's level numbers, or its values as (columns, rows)."""
        from patsy import PatsyError

        name = info.factor.name()
        try:
            values = info.factor.eval(info.state, rows)
        except PatsyError as error:
            raise ValueError(f"The term {name!r} fails on X. {error.message}") from error
        if info.type == "numerical":
            return checks.numbers(name, values).reshape(len(rows), -1).T
        # C() wraps its data, together with a contrast.
        values = values.data if hasattr(values, "contrast") else values
        return level_codes(name, pd.Series(values), info.categories)


class _Formulaic:
    def __init__(self, spec: Any) -> None:
        self.spec = spec
        self.codes = [factor.expr for term in spec.terms for factor in term.factors]

    def covariates(self, training: pd.DataFrame) -> dict[Hashable, pd.Series]:
        used = {str(variable) for variable in self.spec.variables}
        used |= {name for code in self.codes for name in _variables(code)}
        return {name: training[name].reset_index(drop=True) for name in training if name in used}

    @np.errstate(all="ignore")
    def matrix(self, rows: pd.DataFrame) -> Array:
        from formulaic.errors import DataMismatchWarning, FormulaicError

        with warnings.catch_warnings():
            # Left alone, formulaic treats a new level as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                matrix = self.spec.get_model_matrix(rows, output="numpy", na_action="ignore")
            except DataMismatchWarning as error:
                found = str(error).partition(". They")[0]
                raise ValueError(f"X has a level that no training row had. {found}.") from None
            except FormulaicError as error:
                raise ValueError(f"The formula fails on X. {error}") from error
        return np.asarray(matrix, dtype=np.float64)


def _variables(code: str) -> list[str]:
    """The names in one factor of a formula, those quoted in Q("…") included."""
    nodes = _nodes(code)
    quoted = [argument.value for argument in _arguments(nodes, "Q", ast.Constant)]
    return [node.id for node in nodes if isinstance(node, ast.Name)] + quoted


def _declared_categories(code: str) -> list[str]:
    return [argument.id for argument in _arguments(_nodes(code), "C", ast.Name)]


def _nodes(code: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(code)))
    except SyntaxError:  # formulaic's `quoted names` are not Python.
        return []


def _arguments(nodes: list[ast.AST], function: str, kind: type) -> list[Any]:
    """The first arguments of that kind in the calls of `function`."""
    calls = (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == function)
    return [first for call in calls for first in call.args[:1] if isinstance(first, kind)]


def level_codes(name: Hashable, values: pd.Series, levels: Any) -> Array:
    codes, found = pd.factorize(values, use_na_sentinel=False)
    known = {level: code for code, level in enumerate(levels)}
    if unseen := [level for level in found.tolist() if level not in known]:
        raise ValueError(
            f"In X, {name!r} has the level {unseen[0]!r}, which no training row had. The model "
            f"knows {len(known)} levels, such as {', '.join(map(str, list(known)[:8]))}."
        )
    return np.array([known[level] for level in found], dtype=np.intp)[codes]
