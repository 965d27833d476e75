"""Named sets written as text, such as ``birkhoff:8`` and ``budget:10,upper=3``."""

from collections.abc import Callable

import polyproj as pp
from polyproj.core.errors import InputError


def _permutahedron(*weights: float) -> "pp.ConvexSet":
    is_size = len(weights) == 1 and isinstance(weights[0], int)
    return pp.Permutahedron(range(int(weights[0]), 0, -1) if is_size else weights)


# The form that the help shows, and a builder; the lambdas keep the sets from loading until used.
NAMED: dict[str, tuple[str, Callable[..., "pp.ConvexSet"]]] = {
    "birkhoff": ("M", lambda m: pp.Birkhoff(m)),
    "budget": (
        "N[,lower=L][,upper=U]",
        lambda n, *, lower=0, upper=None: pp.Budget(n, lower=lower, upper=upper),
    ),
    "chain": ("LENGTH,TAGS", lambda length, n_tags: pp.Chain(length, n_tags)),
    "label-counts": ("N", lambda n: pp.LabelCounts(n)),
    "order-simplex": ("CLASSES", lambda n: pp.OrderSimplex(n)),
    "pairwise-orders": ("M", lambda m: pp.PairwiseOrders(m)),
    "permutahedron": ("M|W1,W2,...", _permutahedron),
    "reals": ("N[,N...]", lambda n, *more: pp.Reals((n, *more))),
    "row-stochastic": ("M", lambda m: pp.RowStochastic(m)),
    "simplex": ("CLASSES", lambda n: pp.Simplex(n)),
    "unit-cube": ("N[,N...]", lambda n, *more: pp.UnitCube((n, *more))),
}


def known_name(text: str) -> str | None:
    """Return the key of `NAMED` that is spelled so, whatever the case, hyphens and underscores."""
    spellings = {name.replace("-", ""): name for name in NAMED} | {"cube": "unit-cube"}
    return spellings.get(text.lower().replace("-", "").replace("_", ""))


def named_set(name: str, parameters: str) -> "pp.ConvexSet":
    """Build a set from comma-separated numbers, some of them perhaps ``keyword=number``."""
    form, build = NAMED[name]
    items = [item.strip().rpartition("=") for item in parameters.split(",")]
    try:
        positional = [_number(value) for key, _, value in items if not key]
        return build(*positional, **{key: _number(value) for key, _, value in items if key})
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"cannot read '{name}:{parameters}': write {name}:{form}") from None


def _number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)
