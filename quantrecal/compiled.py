"""The one way in which this package compiles a loop."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic, register_jitable


def compiled(function: Callable[..., Any], fastmath: bool = True) -> Any:
    """A serial Numba kernel that releases the GIL and is cached on disk.

    Numba's cache watches only the function's own file, so kernels that call each other must
    share one. Kernels may assume that they meet no NaN or infinity.
    """
    options = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**options)(function)


def compiled_exactly(function: Callable[..., Any]) -> Any:
    """`compiled`, with each operation rounded as it is written.

    Otherwise a kernel fresh from the compiler can round differently from its cached copy.
    """
    return compiled(function, fastmath=False)


def subroutine(function: Callable[..., Any]) -> Any:
    """`compiled_exactly` for a function that only kernels call, which compiles faster."""
    return register_jitable(error_model="numpy")(function)


@intrinsic
def recast(_: Any, given: Any) -> Any:
    """In a kernel: a float's bits as an integer of the same width, or the other way round.

    Floats that are not negative sort as their bits do, and a running minimum or maximum
    vectorises for integers but not for floats.
    """
    wanted = getattr(types, f"{'int' if given in types.real_domain else 'float'}{given.bitwidth}")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(wanted))

    return wanted(given), generate


@intrinsic
def ones_in(_: Any, given: Any) -> Any:
    """In a kernel: how many of an integer's bits are set."""
    return given(given), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


@intrinsic
def trailing_zeros(_: Any, given: Any) -> Any:
    """In a kernel: the place of an integer's lowest set bit."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zero_is_undefined = context.get_constant(types.boolean, False)
        return builder.cttz(arguments[0], zero_is_undefined)

    return given(given), generate


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """In a kernel: first × second + third, rounded once, for floats of one type."""
    return first(first, second, third), lambda context, builder, _, given: builder.fma(*given)
