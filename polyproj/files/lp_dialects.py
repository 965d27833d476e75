"""What other tools write in LP files, and HiGHS alone would refuse or misread."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyproj.core.errors import InputError
from polyproj.files.highs import parse
from polyproj.files.table import Table, as_limit

# Gurobi writes names such as x[0,-1], which HiGHS cannot read. It gets their punctuation as
# private-use characters.
_SUBSCRIPT = re.compile(r"(?<=[\w\]])\[[^\s\[\]^*\\]*\]")
_DISGUISE = {ord(sign): 0xE000 + ord(sign) for sign in "[]+-:<=>/"}
_REVEAL = {private: sign for sign, private in _DISGUISE.items()}

_HEADING = re.compile(
    r"\s*(?:(?P<rows>subject\s+to|such\s+that|s\.?t\.?)|(?P<binary>bin|binary|binaries)"
    r"|bounds?|gen|generals?|integers?|semis?|semi-continuous|sos|end)(?=\s|$)(?!\s*[-+:<=>])",
    re.IGNORECASE,
)
_LATE_ROWS = re.compile(r"\s*(lazy\s+constraints(\s+[123])?|user\s+cuts)\s*", re.IGNORECASE)
_RANGE = re.compile(
    r"\s*(?:(?P<name>[^\s:]+)\s*:)?\s*(?P<limit>[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf"
    r"(?:inity)?))\s*(?P<sense>[<>])=?(?P<rest>[^<=>]+(?P=sense)[^<>]*)",
    re.IGNORECASE,
)


class _Range(NamedTuple):
    """The part of ``name: limit <= terms <= other`` that HiGHS is not shown."""

    name: str
    limit: float
    is_lower: bool


def parse_dialect(lines: list[str]) -> Table:
    """Return the constraints of an LP file. Each line keeps its number, for errors."""
    plain, section = [], None
    ranges: dict[str, _Range] = {}
    binaries: set[str] = set()
    for line in lines:
        code = _SUBSCRIPT.sub(lambda match: match[0].translate(_DISGUISE), line.partition("\\")[0])
        if heading := _HEADING.match(code):
            section = heading.lastgroup
        if section == "binary":
            binaries.update(code[heading.end() if heading else 0 :].split())
        elif section == "rows" and _LATE_ROWS.fullmatch(code):
            code = ""
        elif section == "rows" and (match := _RANGE.fullmatch(code)):
            key = f"\ue000{len(ranges)}"
            ranges[key] = _Range(match["name"] or "", float(match["limit"]), match["sense"] == "<")
            code = f"{key}: {match['rest']}"
        plain.append(code)
    table = _with_binaries(_with_ranges(parse(plain), ranges), binaries)
    _refuse_brackets(table.columns)
    rows = [name.translate(_REVEAL) for name in table.rows]
    return replace(table, rows=rows, columns=[name.translate(_REVEAL) for name in table.columns])


def _with_ranges(table: Table, ranges: dict[str, _Range]) -> Table:
    lower, upper, rows = table.row_lower.copy(), table.row_upper.copy(), list(table.rows)
    for row, key in enumerate(table.rows):
        if key in ranges:
            rows[row], limit, is_lower = ranges[key]
            side = lower if is_lower else upper
            side[row] = as_limit(limit)
    return replace(table, row_lower=lower, row_upper=upper, rows=rows)


def _with_binaries(table: Table, binaries: set[str]) -> Table:
    """Keep binary variables within 0 and 1: HiGHS would let wider bounds stand."""
    is_binary = table.integer & np.array([name in binaries for name in table.columns])
    lower = np.where(is_binary, np.maximum(table.lower, 0), table.lower)
    upper = np.where(is_binary, np.minimum(table.upper, 1), table.upper)
    return replace(table, lower=lower, upper=upper)


def _refuse_brackets(columns: list[str]) -> None:
    """Raise for ``2 (x + y)``, which HiGHS reads with the variables ``(x`` and ``y)``."""
    for name in columns:
        if name.startswith("(") and ")" not in name:
            raise InputError(f"an LP file cannot group terms, as at {name!r}: multiply them out")
