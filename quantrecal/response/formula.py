"""The transform on the left side of a formula. statsmodels and R share this one table."""

import ast
import operator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from quantrecal.checks import Array
from quantrecal.errors import InputError, Term
from quantrecal.response.expression import parse
from quantrecal.response.recognition import NAMES, from_name
from quantrecal.response.transforms import IDENTITY, LOG, Affine, Continued, Functions, Transform

#: A negative power holds up to this many times the largest training value. A line takes over
#: there, since y would otherwise be infinite at t = 0, and have no mean.
_EXACT_RANGE = 2.0
_NEGATED = Affine(0, -1)
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_ODDS = "y / (1.0 - y)"
_ADVICE = Term(
    "Fit to a column that holds it, and pass target_transform=(forward, inverse).",
    "Fit to a column that holds it, and recalibrate on that scale.",
)


@dataclass(frozen=True)
class _Power(Transform):
    """t = ±y ** exponent, with the sign that makes it rise. Only an odd power takes y below 0."""

    exponent: float
    is_odd: bool = False

    @np.errstate(all="ignore")
    def forward(self, y: Array) -> Array:
        t = np.sign(self.exponent) * abs(y) ** self.exponent
        return np.where(y < 0, -t if self.is_odd else -np.inf, t)

    @np.errstate(all="ignore")
    def inverse(self, t: Array) -> Array:
        y = abs(t) ** (1 / self.exponent)
        return np.where(self.exponent * t < 0, -y if self.is_odd else 0.0, y)


def _sine(t: Array) -> Array:
    return np.sin(np.clip(t, -np.pi / 2, np.pi / 2))


_LOGIT = Functions(special.logit, special.expit)
#: Functions of one argument, under NumPy's, SciPy's and R's names.
_FUNCTIONS: dict[str, Transform] = {
    "I": IDENTITY,
    **{name: from_name(name) for name in NAMES},
    "cbrt": _Power(1 / 3, is_odd=True),
    "square": _Power(2),
    **dict.fromkeys(("logit", "qlogis"), _LOGIT),
    **dict.fromkeys(("ndtri", "qnorm"), Functions(special.ndtri, special.ndtr)),
    **dict.fromkeys(("arcsin", "asin"), Functions(np.arcsin, _sine)),
    **dict.fromkeys(("arcsinh", "asinh"), Functions(np.arcsinh, np.sinh)),
    **dict.fromkeys(("arctanh", "atanh"), Functions(np.arctanh, np.tanh)),
}


def from_formula(side: str, training: ArrayLike = ()) -> Transform:
    """Read the left side of a formula, in Python's spelling or R's. Nothing in it is evaluated.

    Only a negative power such as 1/y needs `training`: the values that the left side had in the
    fit, or just their range.

    >>> from_formula("np.log10(Q('sale price') / 2 + 50)").forward(np.array([100.0])).round(9)
    array([2.])
    """
    try:
        tree, columns = parse(side)
        if len(columns) != 1:
            raise ValueError(f"It must read one column, but it reads {columns}.")
        with np.errstate(all="ignore"):
            return _transform(tree, np.asarray(training, dtype=np.float64))
    except (SyntaxError, RecursionError, ValueError) as error:
        reason = str(error) if isinstance(error, ValueError) else "It is not arithmetic."
        message = f"The response {side!r} is a transform of y that is not recognised. {reason} "
        raise InputError(message, _ADVICE) from None


def _transform(node: ast.expr, values: Array) -> Transform:
    """The transform from y to `node`, which took `values` in training."""
    if isinstance(node, ast.Name):
        return IDENTITY
    inner, step = _last_step(node, values)
    return _transform(inner, step.inverse(values)).then(step)


def _last_step(node: ast.expr, values: Array) -> tuple[ast.expr, Transform]:
    """The part of `node` that holds y, and the transform from there to `node`."""
    match node:
        case ast.Call(ast.Name("log"), [odds], []) if ast.unparse(odds) == _ODDS:
            return ast.Name("y"), _LOGIT
        case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS:
            return inner, _FUNCTIONS[name]
        case ast.Call(ast.Name("log"), [inner, base], []) | ast.Call(
            ast.Name("log"), [inner], [ast.keyword("base", base)]
        ):
            return inner, LOG.then(_times(1 / np.log(_number(base))))
        case ast.Call(ast.Name("power"), [inner, exponent], []):
            return inner, _power(_number(exponent), values)
        case ast.UnaryOp(ast.USub(), inner):
            return inner, _NEGATED
        case ast.BinOp(inner, operation, other) if _holds_y(inner):
            return inner, _number_after(operation, _number(other), values)
        case ast.BinOp(other, operation, inner):
            return inner, _number_before(operation, _number(other), values)
    raise ValueError(f"Only arithmetic with numbers, and {', '.join(_FUNCTIONS)}, are undone.")


def _number_after(operation: ast.operator, number: float, values: Array) -> Transform:
    match operation:
        case ast.Add():
            return Affine(-number, 1)
        case ast.Sub():
            return Affine(number, 1)
        case ast.Mult():
            return _times(number)
        case ast.Div():
            return _times(1 / number)
        case ast.Pow():
            return _power(number, values)
    raise ValueError("Only +, -, *, / and powers are undone.")


def _number_before(operation: ast.operator, number: float, values: Array) -> Transform:
    match operation:
        case ast.Sub():
            return Affine(number, -1)
        case ast.Div():
            return _power(-1, values / number).then(_times(number))
        case ast.Pow():
            raise ValueError("y cannot be an exponent.")
    return _number_after(operation, number, values)


def _times(factor: float) -> Affine:
    if factor == 0 or not np.isfinite(factor):
        raise ValueError("It loses y.")
    return Affine(0, float(1 / factor))


def _power(exponent: float, values: Array) -> Transform:
    if exponent == 0:
        raise ValueError("It loses y.")
    if exponent > 0:
        return IDENTITY if exponent == 1 else _Power(exponent, is_odd=exponent % 2 == 1)
    if values.size == 0 or not (values > 0).all():
        raise ValueError("A negative power is undone only if its training values are all positive.")
    largest = float(values.min() ** (1 / exponent))
    return Continued(_Power(exponent), largest, _EXACT_RANGE * largest).then(_NEGATED)


def _holds_y(node: ast.expr) -> bool:
    called = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
    return any(isinstance(part, ast.Name) and part not in called for part in ast.walk(node))


def _number(node: ast.expr) -> float:
    """The value of arithmetic on numbers alone, such as 1 / 3 or log(2)."""
    match node:
        case ast.Constant(float(value)):
            number = np.float64(value)
        case ast.UnaryOp(ast.USub(), operand):
            number = -np.float64(_number(operand))
        case ast.BinOp(left, operation, right) if type(operation) in _ARITHMETIC:
            number = _ARITHMETIC[type(operation)](_number(left), _number(right))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            number = _FUNCTIONS[name].forward(np.array([_number(argument)]))[0]
        case _:
            raise ValueError("y may appear only once, with plain numbers.")
    if not np.isfinite(number):
        raise ValueError("Its numbers must be finite.")
    return number
