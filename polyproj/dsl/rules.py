"""The rules that people write most: ranges, implications and counts."""

from typing import Any

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError, InputTypeError
from polyproj.dsl.constraint import Constraint, both, warn_if_batched
from polyproj.dsl.expression import Axis, Expression, as_expression, compare, holds_expressions
from polyproj.dsl.operands import comparison_shape, read_constant
from polyproj.dsl.terms import term_bounds


def between(lo: Any, expr: Any, hi: Any) -> Constraint:
    """Require ``lo <= expr <= hi``, entry by entry.

    Parameters
    ----------
    lo, hi : float, array_like or expression
    expr : expression or list of expressions

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(3)
    >>> pp.Polytope(y, [pp.between(1, y.sum(), 2)])
    Polytope: 3 variables, 1 constraint
      y = binary(3)
      1 <= y[0] + y[1] + y[2] <= 2
    """
    middle = as_expression(expr)
    low, high = (
        as_expression(side) if holds_expressions(side) else read_constant(side, infinite=True)[0]
        for side in (lo, hi)
    )
    shape = comparison_shape(low.shape, middle.shape, high.shape)
    unknown = (side.shape for side in (low, middle, high) if isinstance(side, Expression))
    warn_if_batched(np.broadcast_shapes(*unknown), shape)
    middle = middle.broadcast_to(shape)
    above = compare(middle, lo, lower=True, upper=False)
    below = compare(middle, hi, lower=False, upper=True)
    if not (isinstance(low, Expression) or isinstance(high, Expression)):
        # Rounded coefficients differ between the sides, and an absent side needs no rows.
        if np.isneginf(low).all():
            return below
        if np.isposinf(high).all():
            return above
    return both(above, below)


def implies(premise: Any, conclusion: Any) -> Constraint:
    """Require that where `premise` is 1, so is `conclusion`: ``premise <= conclusion``.

    Parameters
    ----------
    premise, conclusion : expression or list of expressions
        Entries that are 0 or 1, such as ``y["a"]``, or ``1 - y["a"]`` for "not a". They
        broadcast, so one premise may have many conclusions and the reverse. A sum as the
        conclusion means "at least one of them".

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(["sport", "football", "tennis"])
    >>> pp.Polytope(y, [pp.implies(y[["football", "tennis"]], y["sport"])])
    Polytope: 3 variables, 2 constraints
      y = binary(['sport', 'football', 'tennis'])
      y['football'] <= y['sport']
      y['tennis'] <= y['sport']
    """
    premise, conclusion = as_expression(premise), as_expression(conclusion)
    if (_highest(premise) > 1 + 1e-9).any() or (_highest(-conclusion) > 1e-9).any():
        raise InputError(
            "implies needs a premise that cannot exceed 1 and a conclusion that cannot be "
            "negative: list the premises for 'any of a, b', write a + b - 1 for 'both a and b', "
            "or write the inequality itself"
        )
    return compare(premise, conclusion, lower=False, upper=True)


def _highest(expression: Expression) -> Floats:
    """Return the most that each entry can be within the bounds of its variables."""
    terms = expression.terms
    lower, upper = term_bounds(terms, expression.variables)
    bounds = np.where(terms.values > 0, upper, lower)
    return expression.constant + np.bincount(terms.rows, terms.values * bounds, expression.size)


def at_most(k: Any, expr: Any, *, axis: Axis = None) -> Constraint:
    """Require that the entries of `expr` add up to at most `k`.

    Parameters
    ----------
    k : float, array_like or expression
    expr : expression or list of expressions
    axis : int or tuple of int, optional
        Count along these axes only, for one constraint per remaining entry.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(["cat", "dog", "indoors"])
    >>> pp.Polytope(y, {"one animal": pp.at_most(1, [y["cat"], y["dog"]])})
    Polytope: 3 variables, 1 constraint
      y = binary(['cat', 'dog', 'indoors'])
      one animal: y['cat'] + y['dog'] <= 1
    """
    return compare(_count(k, expr, axis), k, lower=False, upper=True)


def at_least(k: Any, expr: Any, *, axis: Axis = None) -> Constraint:
    """Require that the entries of `expr` add up to at least `k`.

    The parameters are those of `at_most`.

    Examples
    --------
    >>> import polyproj as pp
    >>> shifts = pp.binary((5, 7))
    >>> pp.at_least(2, shifts, axis=0).shape
    (7,)
    """
    return compare(_count(k, expr, axis), k, lower=True, upper=False)


def exactly(k: Any, expr: Any, *, axis: Axis = None) -> Constraint:
    """Require that the entries of `expr` add up to `k`.

    The parameters are those of `at_most`.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary((3, 3))
    >>> assignments = pp.Polytope(y, [pp.exactly(1, y, axis=0), pp.exactly(1, y, axis=1)])
    """
    return compare(_count(k, expr, axis), k, lower=True, upper=True)


def _count(k: Any, expr: Any, axis: Axis) -> Expression:
    items = list(expr) if np.iterable(expr) and not hasattr(expr, "shape") else expr
    if not np.iterable(items) and not holds_expressions(items):
        raise InputTypeError(
            f"the count comes first and what is counted second, as in at_most(2, y), "
            f"not ({k!r}, {expr!r})"
        )
    if axis is None and isinstance(items, list):
        parts = map(as_expression, items)  # Their shapes may differ.
        items = [part.sum() if part.shape else part for part in parts]
    return as_expression(items).sum(axis)
