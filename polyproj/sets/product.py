"""The Cartesian product of sets."""

from functools import cached_property
from typing import Any

import numpy as np

from polyproj.core.errors import InputError
from polyproj.dsl.axes import Names, preview
from polyproj.dsl.declaration import Declaration
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.terms import offsets
from polyproj.dsl.variables import Variable, new_key
from polyproj.sets.base import ConvexSet, Traits, check_is_set
from polyproj.sets.blocks import Block
from polyproj.sets.equality import key_of
from polyproj.sets.polytope import Polytope


class Product(ConvexSet):
    """Several sets at once: a point of each, flattened in C order and concatenated.

    Parameters
    ----------
    *sets : ConvexSet
        The factors. The shape is ``(sum of their sizes,)``.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Product(pp.Simplex(2), pp.UnitCube(1)), [0.9, 0.6, 2.0])
    array([0.65, 0.35, 1.  ])
    """

    def __init__(self, *sets: ConvexSet) -> None:
        if not sets:
            raise InputError("a Product needs at least one set")
        self.sets = tuple(check_is_set(each, "each argument of Product(*sets)") for each in sets)
        super().__init__(sum(each.size for each in sets))
        self._holds_tensors = any(each._holds_tensors for each in self.sets)
        self._key = new_key()  # Drawn now, so that every copy builds the same variable.

    @cached_property
    def names(self) -> tuple[Any, ...] | None:
        """The factors' names in order, if each is a named vector and no name is repeated."""
        vectors = (each for each in self.sets if len(each.shape) == 1)
        names = Names(name for each in vectors for name in each.names or ())
        return names if names and len(set(names)) == self.size else None

    def arguments(self) -> dict[str, Any]:
        """Return the factors, as ``sets``."""
        return {"sets": self.sets}

    def _completed(self, stated: Traits) -> Traits:
        traits = [each.traits for each in self.sets]
        return Traits(
            integer=all(each.integer for each in traits),
            nonnegative=all(each.nonnegative for each in traits),
            own_hull=all(each.own_hull for each in traits),
            target_loss=stated.target_loss,
        )

    @cached_property
    def _blocks(self) -> tuple[Block, ...]:
        """The factors, with equal ones as copies in one block."""
        starts = offsets([factor.size for factor in self.sets])
        copies: dict[object, list[int]] = {}
        for number, factor in enumerate(self.sets):
            copies.setdefault(key_of(factor), []).append(number)
        firsts = ((self.sets[numbers[0]], numbers) for numbers in copies.values())
        return tuple(Block(first, starts[at, None] + np.arange(first.size)) for first, at in firsts)

    @cached_property
    def _declaration(self) -> Declaration | None:
        factors = [declared for each in self.sets if (declared := declaration_of(each))]
        if len(factors) < len(self.sets):
            return None
        return Declaration.side_by_side(factors, self._key, self.names)

    def _linear_system(self) -> LinearSystem | None:
        return self._declaration.closed().system if self._declaration else None

    @cached_property
    def _as_polytope(self) -> Polytope:
        if self._declaration is None:
            raise InputError(
                "this Product has a factor without linear constraints, so it takes no more: "
                "declare each factor as a Polytope"
            )
        return Polytope._of(self._declaration)

    @property
    def variable(self) -> Variable:
        """The flat variable of a product of polytopes, for writing constraints."""
        return self._as_polytope.variable

    def subject_to(self, constraints: Any) -> Polytope:
        """Return a plain `Polytope`: this product of polytopes, with more constraints.

        They may use the product's `variable`, or the variables of its factors.

        Examples
        --------
        >>> import polyproj as pp
        >>> animal, place = pp.Simplex(["cat", "fish"]), pp.Simplex(["land", "water"])
        >>> rule = pp.implies(animal.variable["fish"], place.variable["water"])
        >>> pp.Product(animal, place).subject_to(rule).shape
        (4,)
        """
        return self._flattened().subject_to(constraints)

    def given(self, /, **values: Any) -> Any:
        """Give the parameters of a product of polytopes their values; see `Polytope.given`."""
        return self._flattened().given(**values)

    def _flattened(self) -> Polytope:
        if self._holds_tensors:
            raise InputError(
                "a factor was given tensors, whose gradients would be lost here: give all values "
                "last, as in Product(a, b).subject_to(rules).given(...), or give NumPy arrays"
            )
        return self._as_polytope

    def __repr__(self) -> str:
        return f"{type(self).__name__}({preview(self.sets)[1:-1]})"


def declaration_of(convex_set: ConvexSet) -> Declaration | None:
    """Return the linear constraints of any set that has some."""
    if declaration := getattr(convex_set, "_declaration", None):
        return declaration  # type: ignore[no-any-return]
    system = convex_set._linear_system()
    return Declaration.of_system(system, convex_set.shape) if system else None
