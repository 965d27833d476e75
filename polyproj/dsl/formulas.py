"""Flat arrays of logical formulas, which share one tree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.dsl.expression import Expression, of_numbers
from polyproj.dsl.labels import comparison_text, sum_text
from polyproj.dsl.variables import digest

_MOST_OPERANDS_SHOWN = 8
_ROUNDING = 1e-12  # So that 0.1 + 0.2 <= 0.3.


@dataclass(frozen=True, eq=False)
class Test:
    """The leaves of formulas: entry i holds if ``lower[i] <= value[i] <= upper[i]``.

    A *bit* is an expression that was used as true or false itself, and so must be 0 or 1.
    """

    value: Expression
    lower: Floats
    upper: Floats
    is_bit: bool = False

    @classmethod
    def bit(cls, value: Expression) -> "Test":
        """Return the test that a flat 0/1 expression is 1."""
        return cls(value, np.ones(value.size), np.full(value.size, np.inf), is_bit=True)

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.value.size

    def take(self, entries: Ints) -> "Test":
        """Return some entries."""
        return Test(
            self.value._take(entries), self.lower[entries], self.upper[entries], self.is_bit
        )

    @cached_property
    def literal(self) -> Expression | None:
        """Whether it holds, as an affine expression. There is one if the value is 0 or 1."""
        if not self.value.extent.is_binary.all():
            return None
        if self.is_bit:
            return self.value
        at_zero, at_one = (
            is_within(at, 1.0, self.lower, self.upper).astype(float) for at in (0, 1)
        )
        literal: Expression = self.value * (at_one - at_zero) + of_numbers(at_zero)
        return literal

    @cached_property
    def key(self) -> int:
        """A number that equal tests share."""
        limits = (limit - self.value.constant for limit in (self.lower, self.upper))
        return digest(*self.value.terms.merged(), *limits)

    def text(self, entry: int, name: Callable[[int], str]) -> str:
        """Print one entry. `name` is that of a scalar variable, from its identifier."""
        _, columns, values = self.value.terms.take(np.array([entry])).merged()
        terms, constant = list(zip(columns, values, strict=True)), self.value.constant[entry]
        if self.is_bit:
            return sum_text(terms, name, constant)
        limits = self.lower[entry] - constant, self.upper[entry] - constant
        return comparison_text(terms, *limits, name)


@dataclass(frozen=True, eq=False)
class Gate:
    """An operator on arrays of formulas.

    Attributes
    ----------
    operator : {"~", "&", "|", "^"}
    operands : tuple of Formula
        One that is w times as long as the gate gives w entries in a row to each of the gate's, as
        when an axis is reduced.
    spelling : {"", "iff", "implies"}
        How it was written, if not as its operator.
    """

    operator: str
    operands: tuple["Formula", ...]
    size: int
    spelling: str = ""

    def width(self, operand: "Formula") -> int:
        """Return how many entries of an operand belong to each of the gate's."""
        return operand.size // max(self.size, 1)

    def take(self, entries: Ints) -> "Gate":
        """Return some entries."""
        operands = (each.take(runs(entries, self.width(each))) for each in self.operands)
        return replace(self, operands=tuple(operands), size=len(entries))

    @cached_property
    def literal(self) -> Expression | None:
        """Whether it holds, as an affine expression. Only a negation may have one."""
        inner = self.operands[0].literal if self.operator == "~" else None
        return None if inner is None else 1 - inner

    @cached_property
    def key(self) -> int:
        """A number that equal gates share, in whatever order their operands stand."""
        return digest(self.operator, self.size, sorted(each.key for each in self.operands))

    def text(self, entry: int, name: Callable[[int], str]) -> str:
        """Print one entry as it was written."""
        if self.spelling:
            first, second = self.operands
            sides = negation(first).text(entry, name), second.text(entry, name)
            return f"{self.spelling}({', '.join(sides)})"
        parts = [
            (each, entry * self.width(each) + place)
            for each in self.operands
            for place in range(min(self.width(each), _MOST_OPERANDS_SHOWN + 1))
        ]
        texts = [_grouped(each, each.text(at, name)) for each, at in parts[:_MOST_OPERANDS_SHOWN]]
        if self.operator == "~":
            return f"~{texts[0]}"
        texts += ["..."] * (len(parts) > len(texts))
        return f" {self.operator} ".join(texts) or str(self.operator == "&")


Formula = Test | Gate


def _grouped(formula: Formula, text: str) -> str:
    """Put an operand in parentheses, unless it is one word."""
    if isinstance(formula, Gate):
        is_whole = formula.operator == "~" or bool(formula.spelling)
    else:
        is_whole = formula.is_bit and len(formula.value.terms.values) <= formula.size
        is_whole = is_whole and " - " not in text
    return text if is_whole else f"({text})"


def runs(entries: Ints, width: int) -> Ints:
    """Return where some entries stand in an array that has `width` in a row for each."""
    return (entries[:, None] * width + np.arange(width)).ravel()


def is_within(values: Floats | float, scale: Floats | float, lower: Floats, upper: Floats) -> Bools:
    """Compare, with room for the rounding of sums of this scale."""
    return (lower - _ROUNDING * scale <= values) & (values <= upper + _ROUNDING * scale)


def negation(formula: Formula) -> Formula:
    """Return "not formula"."""
    if isinstance(formula, Gate) and formula.operator == "~":
        return formula.operands[0]
    return Gate("~", (formula,), formula.size)


def joined(operator: str, *formulas: Formula) -> Gate:
    """Join formulas of one size. A chain such as ``a | b | c`` becomes one gate."""
    operands: list[Formula] = []
    for each in formulas:
        if isinstance(each, Gate) and each.operator == operator and not each.spelling:
            operands += each.operands
        else:
            operands.append(each)
    return Gate(operator, tuple(operands), formulas[0].size)


def implication(premise: Formula, conclusion: Formula) -> Gate:
    """Return "not premise, or conclusion"."""
    return Gate("|", (negation(premise), conclusion), premise.size, "implies")


def equivalence(first: Formula, second: Formula) -> Gate:
    """Return "both or neither"."""
    return Gate("^", (negation(first), second), first.size, "iff")


def parts_of(formula: Formula, seen: set[int] | None = None) -> Iterator[Formula]:
    """Yield each test and gate once, after its operands."""
    seen = set() if seen is None else seen
    if id(formula) not in seen:
        seen.add(id(formula))
        for operand in formula.operands if isinstance(formula, Gate) else ():
            yield from parts_of(operand, seen)
        yield formula


def tests_of(formula: Formula) -> list[Test]:
    """Return the leaves, each once."""
    return [part for part in parts_of(formula) if isinstance(part, Test)]


def evaluate(formula: Formula, truths: dict[int, Bools], shape: tuple[int, int]) -> Bools:
    """Return a formula's truth for `shape` (entries, cases), from that of each test by its id."""
    truths = dict(truths)
    for gate in parts_of(formula):
        if isinstance(gate, Gate):
            n_entries = shape[0] * (gate.size // formula.size)
            own = [truths[id(x)].reshape(n_entries, gate.width(x), shape[1]) for x in gate.operands]
            inputs = np.concatenate([np.zeros((n_entries, 0, shape[1]), bool), *own], axis=1)
            truths[id(gate)] = _OPERATORS[gate.operator](inputs, axis=1)
    return truths[id(formula)].reshape(shape)


_OPERATORS: dict[str, Callable[..., Bools]] = {
    "~": lambda inputs, axis: ~inputs.any(axis),
    "&": np.logical_and.reduce,
    "|": np.logical_or.reduce,
    "^": np.logical_xor.reduce,
}
