"""Warnings about declarations that are valid, but seldom what was meant."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence

from polyproj.core.errors import warn
from polyproj.dsl.constraint import Constraint


def warn_if_batched(shape: tuple[int, ...], compared: tuple[int, ...]) -> None:
    """Warn if constant limits repeat the entries of an expression of this shape."""
    if math.prod(compared) > math.prod(shape):
        warn(
            f"an expression of shape {shape} is compared with constants of shape {compared}: "
            f"this is {math.prod(compared)} constraints on one set, of which only the tightest "
            "count. For a limit per example, declare a list of sets, one for each; "
            "write a - b <= 0 if you do mean them all"
        )


def warn_if_unrelated(
    constraints: Sequence[Constraint], own: Container[int], name: Callable[[int], str]
) -> None:
    """Warn of constraints that no chain of shared variables ties to the keys in `own`."""
    uses = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for key in constraint.variables:
            uses[key].append(number)
    unrelated = {n for n, each in enumerate(constraints) if each.variables and len(each.lower)}
    reached = [key for key in uses if key in own]
    while reached:
        for number in unrelated.intersection(uses.pop(reached.pop(), ())):
            unrelated.remove(number)
            reached.extend(constraints[number].variables)
    if unrelated:
        others = f" (and {len(unrelated) - 1} more)" if len(unrelated) > 1 else ""
        warn(
            f"{name(min(unrelated))}{others} uses none of the set's variables, and no other rule "
            "ties it to them, so it does not shape the set: write it on the variable given to "
            "Polytope, which is the set's .variable"
        )
